import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, uPlot: 'readonly' } },
    rules: {
      eqeqeq: 'error',
      'max-lines': ['error', 400],
      'max-lines-per-function': ['error', 70],
      'no-shadow': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      // Import statements are removed when the modules are joined, so only names may be imported.
      'no-restricted-syntax': ['error', 'ImportDefaultSpecifier', 'ImportNamespaceSpecifier'],
      // Users' text must stay text.
      'no-restricted-properties': ['error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({ property }))],
    },
  },
];
