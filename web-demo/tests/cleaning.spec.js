// Cleaning a dataset in the page, and saving it with what the page offers.

import fs from "node:fs";
import process from "node:process";

import {
  ARRAYS,
  button,
  card,
  digest,
  expect,
  needsRealData,
  python,
  shell,
  test,
} from "./support.js";

/** Four episodes of 100 frames. The second starts with 40 idle ones, and the last has a NaN. */
const RECORDING = `
import numpy as np
frame = np.arange(400, dtype="f4")
action = np.tile(frame[:100] * 5 + 100, 4) + frame // 100
action[100:140] = 0
wide = np.tile(frame[:, None], 40)
wide[390, 37] = np.nan
np.savez("d.npz", state=frame[:, None], action=action[:, None], wide=wide, episode_ends=[100, 200, 300, 400])`;

const offered = (page, name) => page.getByRole("figure", { name }).locator("pre").innerText();
const inUse = (page) => page.getByRole("complementary").locator(".in-use small");
const position = (page) => page.getByRole("contentinfo").locator("output");

async function download(page, file) {
  const started = page.waitForEvent("download");
  await button(page, "Download recipe").click();
  await (await started).saveAs(file);
}

/** The first and the last value of `state` in each saved episode, as PyArrow reads them. */
function savedSpans(folder, name) {
  const script = `import pyarrow.parquet as pq, numpy as np
table = pq.read_table("${name}/data/chunk-000/file-000.parquet").to_pydict()
state, episode = np.ravel(table["state"]), np.array(table["episode_index"])
print([state[episode == it][[0, -1]].tolist() for it in np.unique(episode)])`;
  return JSON.parse(python(script, folder));
}

test("edits are made, undone, reloaded and saved in three ways", async ({ page, folder, view }) => {
  python(RECORDING, folder);
  await page.goto(await view(`${folder}/d.npz`));
  await page.getByRole("slider").fill("7");
  await button(page, "Start here").click();
  await page.getByRole("slider").fill("39");
  await page.keyboard.press("o");
  await page.getByLabel("Use episode 2").uncheck();
  await page.keyboard.press("Control+z");
  await expect(inUse(page)).toHaveText("4 of 4 · 333 frames");
  await page.getByLabel("Use episode 3").uncheck();
  await button(page, "Undo").click();
  await button(page, "Redo").click();
  await button(page, "Findings").click();
  await button(page, "keep frames 40 to 99").click();
  await page.reload();
  await expect(inUse(page)).toHaveText("3 of 4 · 193 frames");

  await page.getByLabel("Episodes in use").fill("0:3,9");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("For now 3 are in use");

  await button(page, "Clean").click();
  await expect(card(page, "Save")).toContainText("no frame rate");
  await page.getByLabel("Frames in a second").fill("30");
  shell(await offered(page, "Command"), folder);
  await page.getByLabel("New folder").fill("it's by python");
  expect(python(await offered(page, "Python"), folder)).toContain("193 frames in 3 episodes");
  await download(page, `${folder}/clean.toml`);
  shell("tensormill convert d.npz --recipe clean.toml --fps 30 --out by-recipe", folder);
  for (const name of ["d-clean", "it's by python", "by-recipe"]) {
    expect(savedSpans(folder, name).flat(), name).toEqual([7, 39, 140, 199, 200, 299]);
  }

  await button(page, "Batch").click();
  await page.getByLabel("Normalization").selectOption("none");
  await page.getByRole("slider").fill("0");
  await expect(card(page, "Window")).toContainText("anchored at frame 7,");
  await expect(card(page, "state").locator("dd")).toHaveText(["7", "7"]);
  await download(page, `${folder}/recipe.toml`);
  await expect(digest(page)).toHaveText(shell(await offered(page, "Command"), folder).digest);
  await expect(card(page, "Recipe")).toContainText(`${193 - 3 * 15} samples`);
});

test("edits to a view come after its own", async ({ page, folder, view }) => {
  python(RECORDING, folder);
  fs.writeFileSync(`${folder}/r.toml`, "[[edit]]\ndrop = [0]\n[[edit]]\ntrim = { 0 = [10] }");
  const address = await view(`${folder}/d.npz`, "--recipe", `${folder}/r.toml`);
  await page.goto(`${address}#view=clean&rate=30&episodes=0:2&trim=0:5:20,9:0:1`);
  await expect(page.getByRole("alert")).toContainText("1 trim that no episode can take");
  await download(page, `${folder}/clean.toml`);
  await page.getByLabel("New folder").fill("~/my out");
  shell(`HOME=$PWD; ${await offered(page, "Command")}`, folder);
  await page.getByLabel("New folder").fill("~/other");
  python(`import os; os.environ["HOME"] = os.getcwd()\n${await offered(page, "Python")}`, folder);
  for (const name of ["my out", "other"]) {
    expect(savedSpans(folder, name).flat()).toEqual([115, 129, 200, 299]);
  }
});

test("a finding leads to its dimension and frame, and Back keeps the edits", async ({
  page,
  folder,
  view,
}) => {
  python(RECORDING, folder);
  await page.goto(`${await view(`${folder}/d.npz`)}#view=findings&episode=3&zoom=3:0:20`);
  await button(page, "episode 3, frame 90").first().click();
  await expect(position(page)).toHaveText("Episode 3 · frame 90 / 99");
  await expect(card(page, "wide").getByRole("img")).toHaveAccessibleName(
    "wide over frames 0 to 99",
  );
  await expect(card(page, "wide").getByRole("button")).toHaveText(["[37] NaN"]);
  await button(page, "End here").click();
  await page.goBack();
  await expect(card(page, "Findings")).toBeVisible();
  await page.reload();
  await expect(inUse(page)).toHaveText("4 of 4 · 391 frames");
});

test("each episode that a damaged file touches gets a mark", async ({ page, folder, view }) => {
  python(`${ARRAYS}\nstore("d.zarr")\nopen("d.zarr/data/state/3.0", "w").write("cut")`, folder);
  await page.goto(await view(`${folder}/d.zarr`));
  await expect(page.locator(".badge[data-severity=error]")).toHaveCount(3);
});

test("a search by task drops episodes, and a camera without videos is left out", async ({
  page,
  folder,
  view,
}) => {
  needsRealData();
  const root = `${folder}/g1`;
  fs.cpSync(`${process.env.TENSORMILL_FIXTURES}/data/episodes/lerobot-v2.1-g1`, root, {
    recursive: true,
  });
  const lines = fs.readFileSync(`${root}/meta/episodes.jsonl`, "utf8").trim().split("\n");
  const episodes = lines.map((line) => JSON.parse(line));
  for (const at of [4, 11]) episodes[at].tasks.push("Wipe the table");
  fs.chmodSync(`${root}/meta/episodes.jsonl`, 0o644);
  fs.writeFileSync(
    `${root}/meta/episodes.jsonl`,
    episodes.map((it) => JSON.stringify(it)).join("\n"),
  );

  await page.goto(`${await view(root)}#view=batch`);
  await expect(card(page, "task")).toContainText(episodes[0].tasks[0]);
  await page.getByLabel("Search by task").fill("TABLE wipe");
  await expect(page.getByRole("button", { name: /^Show episode/ })).toHaveCount(2);
  await button(page, "Only").click();
  await button(page, "Clean").click();
  await expect(card(page, "Save")).toContainText("has no video for 2 episodes");
  await button(page, "Leave the camera out").click();
  expect(shell(await offered(page, "Command"), folder)).toMatchObject({
    episodes: 2,
    frames: episodes[4].length + episodes[11].length,
  });
});
