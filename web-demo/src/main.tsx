import { render } from "preact";

import { App } from "./app";

// Or else Space would press the last button that was clicked, and not play.
document.addEventListener("click", ({ detail: clicks, target }) => {
  if (clicks > 0) (target as Element).closest("button")?.blur();
});

render(<App />, document.getElementById("app") as HTMLElement);
