// Light or dark: as the system has it, unless the reader chooses.
import { keepControlInAddress } from './address.js';
import { selectById } from './dom.js';
import { announce, state } from './state.js';

export function setUpTheme() {
  const systemIsDark = matchMedia('(prefers-color-scheme: dark)');
  const apply = () => {
    document.documentElement.dataset.theme = selectById('theme').value || (systemIsDark.matches ? 'dark' : 'light');
    if (state.view) announce(['theme']);
  };
  systemIsDark.addEventListener('change', apply);
  selectById('theme').addEventListener('change', apply);
  keepControlInAddress('theme');
  apply();
}
