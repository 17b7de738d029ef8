// Tables: plain ones, and ones that sort and grow on demand.
import { keepInAddress } from './address.js';
import { actionButton, el, figure, fill } from './dom.js';
import { counted, formatCount } from './format.js';

/**
 * @import {Child} from './dom.js'
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [key] the row's member that is sorted and, without `cell`, shown
 * @property {string} [help]
 * @property {string} [className] "number" by default
 * @property {boolean} [count] the figure is a count, not a size
 * @property {boolean} [change] the figure is a difference, and is sorted by its size whatever its sign
 * @property {(row: any) => Child | Child[]} [cell]
 */

const FIRST_ROWS = 12;

/**
 * @param {Column[]} columns
 * @param {any} row
 */
function tableRow(columns, row) {
  return el(
    'tr',
    '',
    ...columns.map((column) => {
      const content = column.cell ? column.cell(row) : figure(row[column.key ?? ''] ?? null, column);
      const cell = el('td', column.className ?? 'number', ...[content].flat());
      if (column.key) cell.dataset.column = column.key;
      cell.dataset.title = column.title;
      return cell;
    }),
  );
}

/** @param {Column} column */
function tableHeading(column) {
  const heading = el('th', column.className ?? 'number', column.title);
  heading.scope = 'col';
  if (column.help) heading.title = column.help;
  return heading;
}

/**
 * @param {HTMLElement[]} headings
 * @param {HTMLElement} body
 */
function scrollingTable(headings, body) {
  const titled = headings.some((heading) => heading.textContent);
  return el('div', 'scroller', el('table', '', titled && el('thead', '', el('tr', '', ...headings)), body));
}

/**
 * @param {Column[]} columns
 * @param {object[]} rows
 */
export function plainTable(columns, rows) {
  return scrollingTable(columns.map(tableHeading), el('tbody', '', ...rows.map((row) => tableRow(columns, row))));
}

/** Keeps its order and the keyboard's focus when its rows change. */
export class SortableTable {
  /**
   * @param {HTMLElement} parent
   * @param {Column[]} columns
   * @param {string} sortKey
   * @param {string} whenEmpty
   * @param {boolean} descending
   */
  constructor(parent, columns, sortKey, whenEmpty = 'None.', descending = true) {
    this.columns = columns;
    this.whenEmpty = whenEmpty;
    this.sortKey = this.usualKey = sortKey;
    this.afterSort = () => {};
    this.descending = descending;
    this.limit = FIRST_ROWS;
    /** @type {any[]} */
    this.rows = [];
    this.headings = columns.map((column) => this.heading(column));
    this.body = el('tbody');
    this.more = actionButton('more', '', () => {
      this.limit *= 4;
      this.render();
    });
    this.note = el('p', 'merged');
    fill(parent, scrollingTable(this.headings, this.body), this.more, this.note);
    keepInAddress(
      `${parent.id}-sort`,
      () =>
        this.sortKey === this.usualKey && this.descending === descending
          ? ''
          : `${this.descending ? '' : '-'}${this.sortKey}`,
      (order) => {
        const key = columns.find((column) => column.key === order.replace(/^-/, ''))?.key;
        this.sortBy(key ?? this.usualKey, key ? key === order : descending);
      },
    );
  }

  /** @param {Column} column */
  heading(column) {
    const heading = tableHeading(column);
    const { key } = column;
    if (key) {
      fill(
        heading,
        actionButton('', column.title, () => {
          this.sortBy(key, key === this.sortKey ? !this.descending : !column.className);
        }),
      );
    }
    return heading;
  }

  /**
   * @param {string} key
   * @param {boolean} descending
   */
  sortBy(key, descending) {
    this.sortKey = key;
    this.descending = descending;
    this.render();
    this.afterSort();
  }

  /** @param {any[]} rows where a query cut them short, they have `rows_in_all` */
  show(rows) {
    const total = rows[0]?.rows_in_all ?? 0;
    this.rows = rows;
    this.limit = FIRST_ROWS;
    fill(
      this.note,
      rows.length === 0 && this.whenEmpty,
      total > rows.length &&
        `The page holds ${formatCount(rows.length)} of ${counted(total, 'row')}; fragtrace sql has them all.`,
    );
    this.render();
  }

  sorted() {
    const { sortKey: key } = this;
    const isChange = this.columns.some((column) => column.key === key && column.change);
    const valueOf = (/** @type {any} */ row) =>
      (isChange && row[key] ? Math.abs(row[key]) : row[key]) ?? -Number.MAX_VALUE;
    return [...this.rows].sort((first, second) => {
      const [a, b] = this.descending ? [valueOf(second), valueOf(first)] : [valueOf(first), valueOf(second)];
      return typeof a === 'number' && typeof b === 'number' ? a - b : String(a).localeCompare(String(b));
    });
  }

  render() {
    const order = this.descending ? 'descending' : 'ascending';
    this.columns.forEach((column, i) => {
      this.headings[i].ariaSort = column.key === this.sortKey ? order : null;
    });
    fill(
      this.body,
      ...this.sorted()
        .slice(0, this.limit)
        .map((row) => tableRow(this.columns, row)),
    );
    this.more.hidden = this.rows.length <= this.limit;
    this.more.textContent = `Show more (${formatCount(this.rows.length - this.limit)} left)`;
  }
}
