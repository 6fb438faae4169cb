// Marks on episodes, to and from a recipe's text for them, such as "0:20,25,180:".

/** A 1 for each episode that the text chooses, unless it is no choice among `total`. */
export function parseEpisodes(text: string, total: number): Uint8Array | undefined {
  const marks = new Uint8Array(total);
  if (text.trim() === "") return marks.fill(1);
  for (const part of text.split(",")) {
    const [, first = "", colon, last = ""] = /^\s*(\d*)\s*(:?)\s*(\d*)\s*$/.exec(part) ?? [];
    if (colon === undefined || (colon === "" && (first === "" || last !== ""))) return undefined;
    const start = Number(first);
    const stop = colon === "" ? start + 1 : last === "" ? total : Number(last);
    if (start >= stop || stop > total) return undefined;
    marks.fill(1, start, stop);
  }
  return marks;
}

/** Nothing, if all are chosen. */
export function formatEpisodes(marks: Uint8Array): string | undefined {
  if (!marks.includes(0)) return undefined;
  const parts = [];
  for (let start = marks.indexOf(1); start >= 0;) {
    const gap = marks.indexOf(0, start);
    const stop = gap < 0 ? marks.length : gap;
    parts.push(stop === start + 1 ? `${start}` : `${start}:${stop}`);
    start = marks.indexOf(1, stop);
  }
  return parts.join(",");
}
