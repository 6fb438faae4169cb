/** Spells out the characters that would hide, or would reorder the text around them. */
export function printable(text: string): string {
  const spelt = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (it) => (it === "\n" ? it : spelt(it)));
}
