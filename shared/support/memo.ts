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
