// Amounts spread over ranges of addresses.

/**
 * The position of the last value that is at most `target`, or -1.
 * @param {ArrayLike<number>} sorted
 * @param {number} target
 */
export function lastAtMost(sorted, target) {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= target) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** Running totals make the amount in any range two searches, however much it spans. */
export class Coverage {
  constructor() {
    /** @type {number[]} */
    this.starts = [];
    /** @type {number[]} */
    this.ends = [];
    this.totals = [0];
  }

  /**
   * Spreads an amount evenly over a range above all those added before.
   * @param {number} start
   * @param {number} end
   * @param {number} amount
   */
  add(start, end, amount = end - start) {
    if (amount <= 0 || end <= start) return;
    this.starts.push(start);
    this.ends.push(end);
    this.totals.push(this.totals[this.totals.length - 1] + amount);
  }

  /** @param {number} address */
  below(address) {
    const i = lastAtMost(this.starts, address);
    if (i < 0) return 0;
    if (address >= this.ends[i]) return this.totals[i + 1];
    const share = (address - this.starts[i]) / (this.ends[i] - this.starts[i]);
    return this.totals[i] + share * (this.totals[i + 1] - this.totals[i]);
  }

  /**
   * @param {number} start
   * @param {number} end
   */
  between(start, end) {
    return this.below(end) - this.below(start);
  }

  /**
   * An address with some of the amount, near the point that halves it. The range must hold some.
   * @param {number} start
   * @param {number} end
   */
  middle(start, end) {
    const half = (this.below(start) + this.below(end)) / 2;
    const i = Math.min(lastAtMost(this.totals, half), this.starts.length - 1);
    return (Math.max(this.starts[i], start) + Math.min(this.ends[i], end)) / 2;
  }
}
