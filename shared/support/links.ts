/** The values that each key leads to. Most keys have one, which needs no set. */
export class Links {
  private readonly linked = new Map<string, string | Set<string>>();

  of(key: string): string[] {
    const values = this.linked.get(key) ?? [];
    return typeof values === "string" ? [values] : [...values];
  }

  /** Takes the value from under some keys, and puts it under others. */
  move(value: string, before: readonly string[], after: readonly string[]): void {
    for (const key of before) {
      const values = this.linked.get(key);
      if (typeof values === "object") values.delete(value);
      if (values === value || (typeof values === "object" && values.size === 0)) this.linked.delete(key);
    }
    for (const key of after) {
      const others = this.linked.get(key) ?? value;
      this.linked.set(
        key,
        others === value ? value : (typeof others === "string" ? new Set([others]) : others).add(value),
      );
    }
  }
}
