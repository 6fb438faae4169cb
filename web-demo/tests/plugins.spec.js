// Dropped plugins: what they do is shown, and what they do wrong is survived.

import fs from "node:fs";

import {
  ARRAYS,
  button,
  card,
  component,
  digest,
  drop,
  expect,
  pick,
  python,
  shell,
  tensormill,
  test,
} from "./support.js";

async function configure(page, config) {
  await page.getByLabel("Configuration").fill(JSON.stringify(config));
  await page.keyboard.press("Enter");
}

/** The digest of the command that the page shows, with the recipe that it downloads. */
async function expectTheCommandsDigest(page, folder) {
  await expect(page.locator("[aria-busy=true]")).toHaveCount(0);
  const download = page.waitForEvent("download");
  await button(page, "Download recipe").click();
  await (await download).saveAs(`${folder}/recipe.toml`);
  const command = await page.getByRole("figure", { name: "Command" }).locator("pre").textContent();
  await expect(digest(page)).toHaveText(shell(`${command} --strict`, folder).digest);
}

const side = (page, field, name) => card(page, field).getByRole("group", { name, exact: true });

test("a plugin written in C shows before and after, with the command's digest", async ({
  page,
  site,
  folder,
}) => {
  await page.goto(`${site}#data=demo`);
  await expect(card(page, "Scene")).toBeVisible();
  fs.copyFileSync(component("clip"), `${folder}/clip.wasm`);
  await drop(page, `${folder}/clip.wasm`);
  await configure(page, { limit: 100 });
  const before = side(page, "state", "Before").locator("dd");
  await expect(before).toHaveCount(5);
  const clipped = (await before.allTextContents()).map((value) => (value > 100 ? "100" : value));
  expect(clipped).toContain("100");
  await expect(side(page, "state", "After").locator("dd")).toHaveText(clipped);
  await expectTheCommandsDigest(page, folder);
});

test("every built-in, and a dropped device plugin, gives the command's digest", async ({
  page,
  site,
  folder,
}) => {
  python(
    `${ARRAYS}\nnp.savez("d.npz", state=state, action=action * 0.5, img=rng.integers(0, 256, (203, 12, 11, 3), "u1"))`,
    folder,
  );
  fs.copyFileSync(component("random-shift"), `${folder}/shift.wasm`);
  await page.goto(`${site}#view=plugins`);
  await drop(page, `${folder}/d.npz`);
  for (const name of ["delta-actions", "noise", "random-shift"]) {
    await button(page, name).click();
    await expect(side(page, name === "random-shift" ? "img" : "action", "After")).toBeVisible();
    await expectTheCommandsDigest(page, folder);
  }
  await pick(page, "Choose a .wasm", `${folder}/shift.wasm`);
  await expect(card(page, "Plugin")).toContainText("SHA-256");
  await configure(page, { record: "moved" });
  await page.getByLabel("It runs").selectOption("after");
  await expect(side(page, "moved", "Before")).toContainText("absent");
  await expectTheCommandsDigest(page, folder);
});

test("a plugin that crashes, lies or never ends is stopped, and the page lives on", async ({
  page,
  site,
  folder,
}) => {
  await page.goto(`${site}#data=demo&view=plugins`);
  await expect(card(page, "Plugin")).toBeVisible();
  const faults = {
    "misbehaving-device": [
      ["copy-to", 999, "broke its contract: 3 bytes from byte 999 on leave a target of 128"],
      ["allocate-loop", 1e6, "it went over the device quota of 1.00 GB"],
      ["stale-use", 0, "it used a buffer from an earlier call"],
    ],
    misbehaving: [
      ["out-of-bounds", 0, "plugin 'misbehaving' crashed: out of bounds memory access"],
      ["panic", 0, "</failure>]]> | <img src=x>"],
      ["refuse", 0, "field 'action': misbehaving: "],
      ["recursion", 1e9, "crashed: Maximum call stack size exceeded"],
      ["allocate", 1.5e9, "crashed: wasm `unreachable` instruction"],
      ["wrong-dtype", 0, "it returned field 'action' as int32"],
      ["loop", 0, "plugin 'misbehaving' was stopped: one call took over 10 s"],
    ],
  };
  for (const [plugin, cases] of Object.entries(faults)) {
    await drop(page, component(plugin));
    await expect(card(page, "Plugin").locator("strong")).toHaveText(plugin);
    for (const [fault, amount, message] of cases) {
      await configure(page, { fault, amount });
      await expect(page.getByRole("alert")).toContainText(message);
    }
  }
  await expect(page.locator("img")).toHaveCount(1);
  await configure(page, { fault: "panic", amount: 0 });
  await expect(page.getByRole("alert")).toContainText("\\u{1b}");
  await configure(page, { fault: null });
  await expect(page.getByRole("alert")).toContainText("cannot hold null");

  fs.writeFileSync(`${folder}/text.wasm`, "hello");
  await drop(page, `${folder}/text.wasm`);
  await expect(page.getByRole("alert")).toHaveText(
    "plugin 'text' cannot be loaded: it is not WebAssembly",
  );
  await button(page, "Batch").click();
  await expect(digest(page)).toHaveText(tensormill("demo").digest);
});

test("a plugin that loops during playback is stopped once", async ({ page, site }) => {
  const workers = [];
  await page.goto(`${site}#data=demo&view=plugins&fps=5`);
  await expect(card(page, "Plugin")).toBeVisible();
  await drop(page, component("misbehaving"));
  await button(page, "Play").click();
  await configure(page, { fault: "loop" });
  await expect(page.getByRole("alert")).toContainText("one call took over 10 s");
  page.on("worker", (worker) => workers.push(worker));
  await page.getByRole("slider").fill("3");
  await page.getByRole("slider").fill("4");
  await expect(page.getByRole("alert")).toContainText("one call took over 10 s");
  await expect(page.locator("[aria-busy=true]")).toHaveCount(0);
  expect(workers).toEqual([]);
});

test("cameras are resized, cropped and jittered as the command does it", async ({
  page,
  site,
  folder,
}) => {
  await page.goto(`${site}#data=demo&view=batch&episodes=0`);
  await page.getByLabel("Cameras").check();
  await page.getByLabel("Height").fill("20");
  await page.getByLabel("Width").fill("24");
  await expect(side(page, "img", "Fed to the model")).toContainText("float32 [B, 20, 24, 3]");
  await expectTheCommandsDigest(page, folder);
  await page.getByLabel("Random crop").fill("16");
  await page.getByLabel("Jitter").check();
  await expect(side(page, "img", "Fed to the model")).toContainText("float32 [B, 16, 16, 3]");
  await expectTheCommandsDigest(page, folder);
});
