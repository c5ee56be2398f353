/** Loads a thing for the first who asks, and gives that to all others. */
export function once<T>(cache: Map<string, Promise<T>>, key: string, load: () => Promise<T>): Promise<T> {
  const value = cache.get(key) ?? load();
  cache.set(key, value);
  return value;
}
