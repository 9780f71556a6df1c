import { type ChildProcess, spawn } from "node:child_process";
import { onExit } from "signal-exit";

/** A child process that ends when we do, and whose last words can be shown. */
export class Child {
  readonly exited: Promise<number | null>;
  running = true;
  private readonly process: ChildProcess;
  private output = "";

  constructor(program: string, args: string[]) {
    this.process = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
    const hear = (text: unknown) => {
      this.output = `${this.output}${text}`.slice(-4000);
    };
    this.process.stdout?.on("data", hear);
    this.process.stderr?.on("data", hear);
    this.process.on("error", (error) => hear(error.message));
    const release = onExit(() => void this.process.kill("SIGKILL"));
    this.exited = new Promise((resolve) =>
      this.process.on("close", (code) => {
        this.running = false;
        release();
        resolve(code);
      }),
    );
  }

  lastOutput(lines: number): string {
    return this.output.trim().split("\n").slice(-lines).join("\n");
  }

  /** Nothing that it holds is worth a graceful stop, which can take the API server a minute. */
  async kill(): Promise<void> {
    this.process.kill("SIGKILL");
    await this.exited;
  }
}
