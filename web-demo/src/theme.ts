// Light and dark, and the colours that canvases need to be told.

import { computed, effect, signal } from "@preact/signals";

const system = matchMedia("(prefers-color-scheme: dark)");
export const isDark = signal(system.matches);
system.addEventListener("change", () => (isDark.value = system.matches));
effect(() => void (document.documentElement.style.colorScheme = isDark.value ? "dark" : "light"));

const LIGHT = [
  "#2f64d8",
  "#d9700f",
  "#178a5b",
  "#c93a4e",
  "#8250c9",
  "#0c8ca3",
  "#8a6d1c",
  "#c2479b",
];
const DARK = [
  "#6f9bff",
  "#f5a04c",
  "#4cc38f",
  "#f2798a",
  "#b48cf2",
  "#4cc3d9",
  "#d1b455",
  "#ec8ccb",
];

const DASHES = [[], [7, 3], [2, 2], [7, 2, 2, 2]];

/** Lines that share a colour differ in this. */
export function dashOf(at: number): number[] {
  return DASHES[Math.floor(at / LIGHT.length) % DASHES.length] ?? [];
}

export const colors = computed(() => ({
  series: (at: number): string => (isDark.value ? DARK : LIGHT)[at % LIGHT.length] ?? "",
  text: isDark.value ? "#98a1b3" : "#5c6577",
  grid: isDark.value ? "#ffffff12" : "#0000000f",
}));
