/**
 * Tells which echoes need no invocation. An echo is there to fix a write that rested on old data, or that left
 * more to do. So it is dropped only when both of these hold:
 *
 * - a function in this process made that very version, and saw from the answer that the target is right;
 * - nothing else that the section watches has changed since that invocation began.
 *
 * The write has landed by then, so any later change brings an invocation that sees it.
 */
import { LRUCache } from "lru-cache";
import type { WriteAnswer, WriteListener } from "../../../shared/engine/trigger.js";
import { idOf, type Ref } from "../../../shared/kube/objects.js";

/** An echo that comes later than this may be taken for another's change, which costs one look. */
const MEMORY_MS = 5000;

export class Echoes {
  private readonly writes = new LRUCache<string, { began: number; written: Promise<WriteAnswer> }>({
    max: 10_000,
    ttl: MEMORY_MS,
  });
  private changes = 0;

  /** Something has changed, and not by a write of ours to its target. */
  stir(): void {
    this.changes++;
  }

  /** For an invocation that begins now. */
  listener(): WriteListener {
    const began = this.changes;
    return (target, written) => this.writes.set(idOf(target), { began, written });
  }

  /** The watch may be quicker than the write's answer, which is then waited for. */
  async needsLook(target: Ref, version: string): Promise<boolean> {
    const write = this.writes.get(idOf(target));
    const written = write && (await write.written);
    if (written?.versions.includes(version)) return !written.right || write?.began !== this.changes;
    this.stir();
    return true;
  }
}
