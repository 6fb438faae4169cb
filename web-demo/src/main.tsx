import { render } from "preact";

import { App } from "./app";

// Or else Space would press the last button that was clicked, and not play.
document.addEventListener("click", ({ detail: clicks, target }) => {
  if (clicks > 0) (target as Element).closest("button")?.blur();
});

// Or else the arrow keys would go on choosing, and not step through frames.
let isByPointer = false;
document.addEventListener("pointerdown", () => (isByPointer = true));
document.addEventListener("keydown", () => (isByPointer = false));
document.addEventListener("change", ({ target }) => {
  if (isByPointer && target instanceof HTMLSelectElement) target.blur();
});

render(<App />, document.getElementById("app") as HTMLElement);
