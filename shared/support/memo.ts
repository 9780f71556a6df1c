import { LRUCache } from "lru-cache";

/** `derive`, run once for each object. The object must not change. */
export function onceFor<K extends object, V>(derive: (key: K) => V): (key: K) => V {
  const known = new WeakMap<K, { value: V }>();
  return (key) => {
    const entry = known.get(key);
    if (entry) return entry.value;
    const value = derive(key);
    known.set(key, { value });
    return value;
  };
}

/** As `onceFor`, for short texts that come again and again. A long text is not remembered. */
export function onceForText<V extends NonNullable<unknown>>(make: (text: string) => V): (text: string) => V {
  const known = new LRUCache<string, V>({ max: 2000 });
  return (text) => {
    const found = known.get(text);
    if (found !== undefined) return found;
    const made = make(text);
    if (text.length <= 200) known.set(text, made);
    return made;
  };
}

/** `make`, run at the first call only. */
export function lazily<V>(make: () => V): () => V {
  const once = onceFor(make);
  return () => once(make);
}
