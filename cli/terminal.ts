import wrapAnsi from "wrap-ansi";

/** A pipe has no width, unless `COLUMNS` gives one, as under `watch`. */
export function widthOf(stream: NodeJS.WriteStream): number {
  return stream.columns || Number(process.env.COLUMNS) || Number.POSITIVE_INFINITY;
}

/** Breaks the lines that are wider than the terminal. */
export function fit(text: string, stream: NodeJS.WriteStream): string {
  const width = widthOf(stream);
  return Number.isFinite(width) ? wrapAnsi(text, width, { hard: true, trim: false }) : text;
}
