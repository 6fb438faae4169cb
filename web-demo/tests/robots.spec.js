// LeRobot and HDF5: digests, videos, tasks, stored statistics and findings.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import process from "node:process";

import {
  button,
  card,
  digest,
  drop,
  expect,
  needsRealData,
  python,
  shell,
  tensormill,
  test,
} from "./support.js";

const real = (name) => `${process.env.TENSORMILL_FIXTURES}/data/episodes/${name}`;

async function expectTheCommandsDigest(page, folder) {
  await button(page, "Batch").click();
  const command = await page.getByRole("figure", { name: "Command" }).locator("pre").innerText();
  await expect(digest(page)).toHaveText(shell(command, folder).digest);
}

for (const name of [
  "lerobot-v2.1-g1",
  "lerobot-v3.0-so101",
  "robomimic-layout.hdf5",
  "robosuite-wipe.hdf5",
]) {
  test(`${name} gives the command's digest`, async ({ page, view, folder }) => {
    needsRealData();
    await page.goto(await view(real(name)));
    await expectTheCommandsDigest(page, folder);
  });
}

test("a dropped folder of ALOHA episodes gives the command's digest", async ({
  page,
  site,
  folder,
}) => {
  python(
    `
import h5py, os, numpy as np
os.mkdir("aloha")
for number in (10, 9):
    with h5py.File(f"aloha/episode_{number}.hdf5", "w") as file:
        for key in ("action", "observations/qpos"):
            file.create_dataset(key, data=np.random.default_rng(number).random((30, 14)), compression="gzip")
`,
    folder,
  );
  await page.goto(site);
  await drop(page, path.join(folder, "aloha"));
  await expect(page.getByLabel("Task", { exact: true })).toHaveText("episode_9.hdf5");
  await expectTheCommandsDigest(page, folder);
});

test("tasks, names, stored statistics and findings come along", async ({ page, view }) => {
  needsRealData();
  const { findings } = JSON.parse(
    execFileSync(
      "sh",
      ["-c", '"$TENSORMILL_COMMAND" check "$0" --json || true', real("lerobot-v3.0-so101")],
      { stdio: "pipe" },
    ),
  );
  await page.goto(await view(real("lerobot-v3.0-so101")));
  await expect(page.getByLabel("Task", { exact: true })).toContainText("orange cube");
  await expect(card(page, "action")).toContainText("shoulder_lift.pos");
  await expect(card(page, "observation.images.top")).toContainText("is missing");

  const own = findings.filter(({ episode }) => episode === 3);
  await button(page, `${own.length} findings in episode 3`).click();
  await expect(page.locator("footer output")).toContainText(`Episode 3 · frame ${own[0].frame} /`);
  await page.getByLabel("Findings in this episode").getByRole("button").last().click();
  await expect(page.locator("footer output")).toContainText(`frame ${own.at(-1).frame} /`);
  await button(page, "Findings").click();
  await expect(card(page, "Findings").getByRole("listitem")).toContainText(
    findings.map((it) => it.message),
  );

  await button(page, "Statistics").click();
  await button(page, "action").click();
  const column = page.getByRole("group", { name: "shoulder_lift.pos" });
  const { q01 } = tensormill("stats", real("lerobot-v3.0-so101"), "--field=action").fields.action;
  await expect(column).toContainText(q01[1].toPrecision(4));
  await expect(column.getByLabel("stored q01")).toHaveText("-87.64");
  await expect(column.getByLabel("stored q01")).toHaveAttribute("data-differs", "true");
  await expect(column.getByLabel("stored mean")).toHaveAttribute("data-differs", "false");

  const wrong = findings.find((it) => /q90 of/.test(it.message) && it.field !== "action");
  await button(page, "Findings").click();
  await page.getByText(wrong.message).getByRole("button").click();
  const named = card(page, wrong.field).locator("[aria-current=true]");
  await expect(named).toHaveAccessibleName(/\('(.*?)'\)/.exec(wrong.message)[1]);
  await expect(named.getByLabel("stored q90")).toHaveAttribute("data-differs", "true");
});

test("leaving episodes out makes no stored statistic wrong", async ({ page, view }) => {
  needsRealData();
  await page.goto(`${await view(real("lerobot-v2.1-cr5-a"))}#view=statistics&episodes=0`);
  await expect(page.getByRole("columnheader", { name: "all", exact: true }).first()).toBeVisible();
  await expect(page.locator("[data-differs=true]")).toHaveCount(0);
});

test("the real AV1 video follows the cursor", async ({ page, view }) => {
  needsRealData();
  await page.goto(`${await view(real("lerobot-v2.1-g1"))}#episode=29&frame=150`);
  const state = () =>
    page
      .locator("video")
      .evaluate((it) => [it.videoWidth, Math.floor(it.currentTime * 30), it.seeking]);
  await expect.poll(state).toEqual([640, 150, false]);
  await button(page, "Play").click();
  await expect.poll(async () => (await state())[1]).toBeGreaterThan(160);
});

/** 60 episodes in one video. Each frame shows its own number, as twelve stripes of black or white. */
const JOINED = `
import av, json, os, numpy as np, pyarrow as pa, pyarrow.parquet as pq
os.makedirs("joined/meta/episodes/chunk-000")
ends = np.cumsum(50 + np.arange(60) % 7)
lengths, zeros = np.diff(ends, prepend=0), np.zeros(60, int)
with av.open("joined/all.mp4", "w") as file:
    stream = file.add_stream("libvpx-vp9", 30, width=192, height=32, pix_fmt="yuv420p", options={"g": "10", "deadline": "realtime"})
    for frame in range(ends[-1]):
        stripes = ((frame >> np.arange(12) & 1) * 255).astype("u1").repeat(16)
        file.mux(stream.encode(av.VideoFrame.from_ndarray(np.tile(stripes, (32, 1)), "gray")))
    file.mux(stream.encode())
pq.write_table(pa.table({"action": np.arange(ends[-1], dtype="f4")}), "joined/all.parquet")
places = {f"{it}/{key}_index": zeros for it in ("data", "videos/top") for key in ("chunk", "file")}
episodes = {"episode_index": np.arange(60), "length": lengths, "videos/top/from_timestamp": (ends - lengths) / 30}
pq.write_table(pa.table(episodes | places), "joined/meta/episodes/chunk-000/file-000.parquet")
features = {"action": {"dtype": "float32", "shape": [1]}, "top": {"dtype": "video"}}
info = {"codebase_version": "v3.0", "fps": 30, "features": features, "data_path": "all.parquet", "video_path": "all.mp4"}
json.dump(info, open("joined/meta/info.json", "w"))
print((ends - lengths).tolist())
`;

const writeJoined = (cwd, script = JOINED) =>
  JSON.parse(execFileSync(process.env.TENSORMILL_LEROBOT, ["-c", script], { cwd }));

function numberShown(picture) {
  const pen = new globalThis.OffscreenCanvas(192, 32).getContext("2d");
  pen.drawImage(picture, 0, 0, 192, 32);
  const isSet = (_, bit) => pen.getImageData(bit * 16 + 8, 16, 1, 1).data[0] > 128;
  return Array.from({ length: 12 }, isSet).reduce((sum, bit, at) => sum + (bit << at), 0);
}

test("a video that joins many episodes shows the right frame late in it", async ({
  page,
  view,
  folder,
}) => {
  const starts = writeJoined(folder);
  const shown = () => page.locator("video").evaluate(numberShown);
  await page.goto(`${await view(path.join(folder, "joined"))}#episode=59`);
  for (const frame of [0, 1, 2, 37, 52]) {
    await page.getByLabel("Frame", { exact: true }).fill(String(frame));
    await expect.poll(shown).toBe(starts[59] + frame);
  }
  await button(page, "Show episode 57").click();
  await expect.poll(shown).toBe(starts[57]);

  await drop(page, path.join(folder, "joined"));
  await expect(page.locator("footer output")).toContainText("Episode 0");
  await button(page, "Show episode 3").click();
  await expect.poll(shown).toBe(starts[3]);
});

test("a batch has the video's window and no digest, also in a trimmed view", async ({
  page,
  view,
  folder,
}) => {
  const starts = writeJoined(folder);
  fs.writeFileSync(`${folder}/r.toml`, "[[edit]]\ndrop = [0]\n[[edit]]\ntrim = { 40 = [5] }");
  const address = await view(`${folder}/joined`, "--recipe", `${folder}/r.toml`);
  await page.goto(`${address}#view=batch&episode=40&trim=40:3:40&frame=9&history=2`);
  await page.getByLabel("Cameras").check();
  await page.getByLabel("Height").fill("16");
  await page.getByLabel("Width").fill("96");
  const fed = card(page, "top").getByRole("group", { name: "Fed to the model" });
  await expect(fed).toContainText("uint8 [B, 2, 16, 96, 3]");
  for (const offset of [-1, 0]) {
    const picture = fed.getByRole("img", { name: `top at offset ${offset}` });
    await expect.poll(() => picture.evaluate(numberShown)).toBe(starts[41] + 5 + 9 + offset);
  }
  await expect(card(page, "Recipe")).toContainText("a browser decodes video with other bits");
  await expect(digest(page)).toHaveCount(0);
  await expect(page.getByRole("figure", { name: "Command" })).toContainText("--recipe");
  const download = page.waitForEvent("download");
  await button(page, "Download recipe").click();
  await (await download).saveAs(`${folder}/recipe.toml`);
  expect(fs.readFileSync(`${folder}/recipe.toml`, "utf8")).toContain('dtype = "uint8"');
  await button(page, "Episodes").click();
  await expect.poll(() => page.locator("video").evaluate(numberShown)).toBe(starts[41] + 5 + 9);
});

test("a video that comes late is loaded, and one that is short says so", async ({
  page,
  view,
  folder,
}) => {
  writeJoined(folder, JOINED.replace("range(ends[-1])", "range(ends[-1] - 10)"));
  fs.renameSync(`${folder}/joined/all.mp4`, `${folder}/all.mp4`);
  await page.goto(`${await view(`${folder}/joined`)}#episode=59`);
  await expect(card(page, "top")).toContainText("did not load");
  fs.renameSync(`${folder}/all.mp4`, `${folder}/joined/all.mp4`);
  await button(page, "Try again").click();
  await expect(card(page, "top")).toContainText("shorter than its episode.");
  await page.getByRole("slider").fill("50");
  await expect(card(page, "top")).toContainText("has no picture for this frame");
  await expect(page.locator("video")).toBeHidden();
});
