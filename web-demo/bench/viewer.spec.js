// The viewer's side of `cargo xtask bench`, which holds the targets. Figures go to a file as JSON.

import fs from "node:fs";
import process from "node:process";
import { gzipSync } from "node:zlib";

import { PUSHT, card, expect, python, test } from "../tests/support.js";

function record(figures) {
  fs.appendFileSync(process.env.TENSORMILL_FIGURES, `${JSON.stringify(figures)}\n`);
}

const settled = (page) => expect(page.locator("[aria-busy=true]")).toHaveCount(0);

test("the first plot", async ({ page, context, view }) => {
  const responses = [];
  context.on("response", (response) => responses.push(response));
  await page.goto(await view(PUSHT));
  await expect(card(page, "state").getByRole("img")).toBeVisible();
  await settled(page);
  const [code, sizes] = [new Set(), { code: 0, data: 0 }];
  for (const response of responses) {
    const path = new URL(response.url()).pathname.replace(/^\/\w+/, "");
    if (path.startsWith("/dataset/")) sizes.data += Number(response.headers()["content-length"]);
    else code.add(path === "/" ? "/index.html" : path);
  }
  expect(code).toContain("/engine_bg.wasm");
  for (const path of code) sizes.code += gzipSync(fs.readFileSync(`dist${path}`)).length;
  record(sizes);
});

test("scrubbing through images", async ({ page, browser, view }) => {
  await page.goto(await view(PUSHT));
  await expect(card(page, "img")).toBeVisible();
  await page.getByRole("group", { name: /^Episode list/ }).focus();
  for (let episode = 0; episode < 206; episode++) {
    for (const key of ["Shift+ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight", "ArrowDown"]) {
      await page.keyboard.press(key);
      await page.locator("[aria-busy=true]").first().waitFor({ state: "detached" });
    }
  }
  await expect(page.getByRole("contentinfo")).toContainText("Episode 205");
  // Workers are threads of the tab's process.
  const { processInfo } = await (
    await browser.newBrowserCDPSession()
  ).send("SystemInfo.getProcessInfo");
  const peak = ({ id }) =>
    1024 * /VmHWM:\s*(\d+)/.exec(fs.readFileSync(`/proc/${id}/status`, "utf8"))[1];
  record({ memory: Math.max(...processInfo.filter(({ type }) => type === "renderer").map(peak)) });
});

for (const [name, episodes] of [
  ["oneEpisode", 1],
  ["manyEpisodes", 20_000],
]) {
  test(`a million frames in ${episodes} episodes`, async ({ page, folder, view }) => {
    python(
      `import numpy as np
walk = np.random.default_rng(0).normal(size=(10**6, 14)).cumsum(0).astype("f4")
np.savez("d.npz", state=walk, action=walk[::-1], episode_ends=np.linspace(0, 10**6, ${episodes} + 1)[1:].astype(int))`,
      folder,
    );
    // A timer that is due runs as soon as the page is free.
    await page.addInitScript(`
      addEventListener("DOMContentLoaded", () => {
        let last = performance.now();
        window.longest = 0;
        setInterval(() => {
          longest = Math.max(longest, performance.now() - last);
          last = performance.now();
        }, 4);
      })`);
    await page.goto(await view(`${folder}/d.npz`));
    // By selector, since finding a role is itself slow work in the page.
    await page.locator("[aria-label=action] canvas").waitFor();
    for (const label of ["Zoom in", "Zoom in", "Frames", "Zoom out", "Play", "Statistics"]) {
      await page.locator("button", { hasText: label }).click();
      await page.waitForTimeout(500);
    }
    await expect(page.locator("[aria-label=state] canvas")).toHaveCount(14);
    record({ [name]: await page.evaluate("longest") });
  });
}
