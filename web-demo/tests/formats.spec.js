// The page reads what the command reads, to the same bits.

import fs from "node:fs";

import {
  ARRAYS,
  MAIN_JOB,
  PUSHT,
  button,
  card,
  digest,
  drop,
  expect,
  needsRealData,
  pick,
  python,
  tensormill,
  test,
} from "./support.js";

const FORMATS = {
  "v2.zarr": "store(name)",
  "sharded-v3.zarr": "store(name, 3, shards=(46, 21))",
  "zarr.zip": "store('inner.zarr'); shutil.make_archive('zarr', 'zip', '.', 'inner.zarr')",
  "stored.npz": "np.savez(name, state=np.asfortranarray(state), action=action, episode_ends=ends)",
  "deflated.npz": "np.savez_compressed(name, state=state.astype('>f4'), action=action)",
  "npy folder":
    "os.mkdir(name); np.save(f'{name}/state', state); np.save(f'{name}/action', action)",
  "action.npy": "np.save(name, action)",
};

for (const [name, source] of Object.entries(FORMATS)) {
  test(`${name} gives the command's digest when dropped, picked and served`, async ({
    page,
    folder,
    view,
  }) => {
    python(`${ARRAYS}\nname = "${name}"\n${source}`, folder);
    const path = `${folder}/${name}`;
    const expected = tensormill(
      "batches",
      path,
      ...MAIN_JOB.slice(name === "action.npy" ? 1 : 0),
    ).digest;
    const address = await view(path);
    const ways = [
      () => page.goto(address),
      () => drop(page, path),
      () => pick(page, fs.statSync(path).isFile() ? "Choose a file" : "Choose a folder", path),
    ];
    for (const open of ways) {
      await open();
      await expect(card(page, "action").getByRole("img")).toBeVisible();
      await button(page, "Batch").click();
      await expect(digest(page)).toHaveText(expected);
      await button(page, "Episodes").click();
      await button(page, "Open another").click();
    }
  });
}

test("the demo is one click away on any static host, and has the command's digest", async ({
  page,
  site,
}) => {
  await page.goto(site);
  await button(page, "Try the demo").click();
  await button(page, "Batch").click();
  await expect(digest(page)).toHaveText(tensormill("demo").digest);
});

test("Push-T has the command's digest, and the native reader's images", async ({
  page,
  folder,
  view,
}) => {
  needsRealData();
  await page.goto(`${await view(PUSHT)}#view=batch`);
  await expect(digest(page)).toHaveText(tensormill("batches", PUSHT, ...MAIN_JOB).digest);

  // This episode spans two chunks.
  const out = `${folder}/images.safetensors`;
  const { samples } = tensormill(
    "batches",
    PUSHT,
    "--window=img=0",
    "--episodes=2",
    "--no-shuffle",
    "--out",
    out,
  );
  const cells = 96 * 96 * 3;
  const native = new Float32Array(
    Uint8Array.from(fs.readFileSync(out).subarray(-samples * cells * 4)).buffer,
  );
  await button(page, "Episodes").click();
  await button(page, "Show episode 2").click();
  for (const frame of [1, 42, 43, samples - 1]) {
    await page.getByRole("slider").fill(String(frame));
    const shown = () =>
      page.getByLabel("img at the cursor").evaluate((canvas) => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, 96, 96);
        return data.filter((_, at) => at % 4 < 3).join();
      });
    const expected = native.subarray(frame * cells, (frame + 1) * cells).join();
    await expect.poll(async () => (await shown()) === expected).toBe(true);
  }
});

test("a large field is previewed from one episode, and computed unasked over a few", async ({
  page,
  view,
}) => {
  needsRealData();
  await page.goto(`${await view(PUSHT)}#view=batch&normalize=none`);
  await page.getByLabel("img", { exact: true }).selectOption("history");
  await expect(page.getByText("this preview loads only episode 0")).toBeVisible();
  await expect(page.getByLabel("img at offset 0")).toHaveCount(2);
  await expect(page.getByLabel("Cost")).toContainText(/^It reads 2.84 GB, and takes roughly/);

  await page.getByLabel("Episodes in use").fill("0:3");
  await page.keyboard.press("Enter");
  const expected = tensormill(
    "batches",
    PUSHT,
    ...MAIN_JOB.slice(0, 2),
    "--window=img=0",
    "--episodes=0:3",
  );
  await expect(digest(page)).toHaveText(expected.digest);
});

test("a corrupt file and a corrupt chunk each show their cause", async ({ page, folder, site }) => {
  python(`${ARRAYS}\nstore("d.zarr"); np.savez("d.npz", state=state)`, folder);
  fs.truncateSync(`${folder}/d.npz`, 5000);
  fs.truncateSync(`${folder}/d.zarr/data/state/1.0`, 40);
  fs.rmSync(`${folder}/d.zarr/data/action/4.0`);
  await page.goto(site);
  await drop(page, `${folder}/d.npz`);
  await expect(page.getByRole("alert")).toContainText(
    "d.npz: the zip archive is truncated or damaged",
  );
  await drop(page, `${folder}/d.zarr`);
  await expect(card(page, "state").getByRole("alert")).toContainText(
    "field 'state': chunk data/state/1.0",
  );
  await expect(card(page, "action").getByRole("img")).toBeVisible();
  await expect(page.getByText("field 'action': 1 of 9 chunks are absent")).toBeVisible();
});
