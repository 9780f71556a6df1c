import { byTarget, countsOf, isIdle, type RolloutLedger } from "../../../shared/permits/rollout/ledger.js";
import { printable } from "../../../shared/support/display.js";

const BAR_WIDTH = 24;

/** A rollout's counts on standard error: a bar on a terminal, and otherwise a line for each change. */
export class RolloutProgress {
  private readonly seen = new Set<string>();
  private line = "";

  constructor(private readonly isShown: boolean) {}

  show(title: string, ledger: RolloutLedger): void {
    if (!this.isShown || (isIdle(ledger) && !this.line)) return;
    const open = byTarget([...ledger.flights, ...ledger.waiting]);
    for (const id of open.keys()) this.seen.add(id);
    const { inFlight, waiting, failed } = countsOf(ledger);
    const done = this.seen.size - open.size;
    const line = printable(
      `${title}: ${done} done, ${inFlight} in flight, ${waiting} waiting, ${failed.length} failed`,
    );
    const bar = "#"
      .repeat(Math.floor((BAR_WIDTH * done) / (this.seen.size + (ledger.unlisted ?? 0))))
      .padEnd(BAR_WIDTH, "-");
    if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K[${bar}] ${line}`);
    else if (line !== this.line) console.error(line);
    this.line = line;
  }

  end(): void {
    if (process.stderr.isTTY && this.line) process.stderr.write("\n");
  }
}
