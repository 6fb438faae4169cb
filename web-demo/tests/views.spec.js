// Each view, by clicks and keys.

import fs from "node:fs";

import {
  ARRAYS,
  button,
  card,
  digest,
  drop,
  expect,
  pick,
  python,
  shell,
  tensormill,
  test,
} from "./support.js";

/** Episodes of 30, 5 and 45 frames, in which `state` counts frames and `action` is its negative. */
const COUNTING = `
import numpy as np
frame = np.arange(80, dtype="f4")
np.savez("d.npz", state=np.stack([frame, frame * 2], 1), action=-frame[:, None], episode_ends=[30, 35, 80])`;

test.beforeEach(async ({ page, folder, view }) => {
  python(COUNTING, folder);
  await page.goto(await view(`${folder}/d.npz`));
  await expect(page.getByRole("banner")).toContainText("3 episodes · 80 frames · 2 fields");
});

const rows = (page) => page.getByRole("button", { name: /^Show episode/ });
const position = (page) => page.getByRole("contentinfo").locator("output");

test("episodes are sorted, chosen, scrubbed and zoomed, and the address keeps all that", async ({
  page,
}) => {
  const [state, plot] = [card(page, "state"), card(page, "state").getByRole("img")];
  await page.getByRole("button", { name: "Frames" }).click();
  await expect(rows(page)).toHaveText(["15", "030", "245"]);
  await rows(page).last().click();
  await expect(plot).toHaveAccessibleName("state over frames 0 to 44");

  for (const key of ["Shift+ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"])
    await page.keyboard.press(key);
  await expect(state.getByRole("button")).toHaveText(["[0] 46", "[1] 92"]);

  const { x, y, width } = await plot.locator(".u-over").boundingBox();
  await page.mouse.move(x + (width * 10) / 44, y + 40);
  await page.mouse.down();
  await page.mouse.move(x + (width * 30) / 44, y + 40, { steps: 4 });
  await page.mouse.up();
  await expect(card(page, "action").getByRole("img")).toHaveAccessibleName(
    "action over frames 10 to 30",
  );
  await expect(position(page)).toHaveText("Episode 2 · frame 11 / 44");
  await page.mouse.click(x + width / 2, y + 40);
  await button(page, "action").click();

  await expect(page).toHaveURL(/show=/);
  await page.reload();
  await expect(position(page)).toHaveText("Episode 2 · frame 20 / 44");
  await expect(plot).toHaveAccessibleName("state over frames 10 to 30");
  await expect(rows(page).first()).toHaveText("15");
  await expect(card(page, "action")).toHaveCount(0);
  await expect(card(page, "Trajectory")).toContainText("Across 35 to 79 · up 70 to 158");
  await plot.dblclick();
  await expect(plot).toHaveAccessibleName("state over frames 0 to 44");
});

test("the keyboard alone chooses an episode, leaves it out and plays it", async ({ page }) => {
  await page.getByRole("group", { name: /^Episode list/ }).focus();
  await page.keyboard.press("ArrowDown");
  await expect(position(page)).toHaveText("Episode 1 · frame 0 / 4");
  await page.keyboard.press("x");
  await expect(page.getByLabel("Episodes in use")).toHaveValue("0,2");
  await page.getByRole("slider").press("Space");
  await expect(position(page)).toHaveText("Episode 1 · frame 4 / 4");
  await expect(button(page, "Play")).toBeVisible();
});

test("Space plays after a click on an episode or a tab, and leaves nothing out", async ({
  page,
}) => {
  for (const label of ["Show episode 1", "Batch"]) {
    await page.getByRole("slider").fill("0");
    await button(page, label).click();
    await page.keyboard.press("Space");
    await expect(position(page)).toHaveText("Episode 1 · frame 4 / 4");
    await expect(button(page, "Play")).toBeVisible();
  }
  await expect(page.getByLabel("Episodes in use")).toHaveValue("");
});

test("marks outlive a stray drop, another dataset and a reload", async ({ page, folder }) => {
  const marks = page.getByLabel("Episodes in use");
  await page.getByLabel("Use episode 1").uncheck();
  fs.writeFileSync(`${folder}/stray.py`, "pass");
  await drop(page, `${folder}/stray.py`);
  await expect(page.getByRole("alert")).toContainText("the format is not recognized");
  await button(page, "Back to d.npz").click();
  await expect(marks).toHaveValue("0,2");

  fs.copyFileSync(`${folder}/d.npz`, `${folder}/other.npz`);
  await drop(page, `${folder}/other.npz`);
  await expect(marks).toHaveValue("");
  await page.getByLabel("Use episode 0").uncheck();
  await expect(page).toHaveURL(/episodes=1:3/);
  await page.reload();
  await expect(page.getByText("Drop other.npz again")).toBeVisible();
  await drop(page, `${folder}/other.npz`);
  await expect(marks).toHaveValue("1:3");
  await page.goBack();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("d.npz");
  await expect(marks).toHaveValue("0,2");
});

test("the batch shows its window and padding, raw beside normalized", async ({ page }) => {
  await button(page, "Batch").click();
  await rows(page).nth(1).click();
  await expect(page.getByText("Episode 1 is too short for a window")).toBeVisible();
  await page.getByLabel("Horizon").fill("4");
  await page.getByRole("slider").fill("3");
  await expect(card(page, "Window")).toContainText(
    "anchored at frame 1, the nearest to the cursor",
  );

  await page.getByLabel("Padding").selectOption("edge");
  await page.getByLabel("History").fill("6");
  await page.getByLabel("Normalization").selectOption("min-max");
  await expect(card(page, "Window").locator(".timeline small")).toHaveText([
    "5 frames",
    "6 steps, 2 padded",
    "4 steps, 2 padded",
  ]);
  const side = (name) => card(page, "action").getByRole("group", { name, exact: true });
  await expect(side("Raw").locator("td")).toHaveText(["-33", "-34", "-34", "-34"]);
  await expect(side("Raw").locator("tr.padded th")).toHaveText(["2", "3"]);
  // From -79 to 0, so (39.5 - 33) / 39.5 and so on.
  await expect(side("Fed to the model").locator("td")).toHaveText([
    "0.1646",
    "0.1392",
    "0.1392",
    "0.1392",
  ]);
});

test("the recipe, the command and the Python honour the marks and give the page's digest", async ({
  page,
  context,
  folder,
}) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await button(page, "Batch").click();
  await page.getByLabel("Use episode 0").uncheck();
  await page.getByLabel("History").fill("2");
  await page.getByLabel("Padding").selectOption("edge");
  await page.getByLabel("Batch size").fill("7");
  await page.getByLabel("Seed").fill("9");
  await expect(card(page, "Recipe")).toContainText("50 samples in 8 batches");

  const download = page.waitForEvent("download");
  await button(page, "Download recipe").click();
  await (await download).saveAs(`${folder}/recipe.toml`);
  const fromFile = tensormill("batches", `${folder}/d.npz`, "--recipe", `${folder}/recipe.toml`);
  await expect(digest(page)).toHaveText(fromFile.digest);

  const copied = async (title) => {
    await page.getByRole("figure", { name: title }).getByRole("button").click();
    return page.evaluate("navigator.clipboard.readText()");
  };
  expect(shell(await copied("Command"), folder).digest).toBe(fromFile.digest);
  expect(python(await copied("Python"), folder).trim()).toBe(fromFile.digest);
});

test("statistics are NumPy's, over the episodes in use", async ({ page, folder }) => {
  await button(page, "Statistics").click();
  await page.getByLabel("Use episode 1").uncheck();
  const expected = python(
    `import numpy as np
x = np.r_[0:30, 35:80] * 2.0
print(*(f"{v:.0f}" if v % 1 == 0 else f"{v:#.4g}" for v in (x.mean(), x.std(), *np.quantile(x, [0, 0.01, 0.1, 0.5, 0.9, 0.99, 1]))))`,
    folder,
  );
  const column = card(page, "state").getByRole("group", { name: "[1]" });
  await expect(column.locator("td")).toHaveText(expected.trim().split(" "));
  await expect(column.getByRole("img", { name: "Histogram" })).toBeVisible();
  await expect(card(page, "Episode lengths").locator("dd")).toHaveText([
    "2",
    "30",
    "37.50",
    "37.50",
    "45",
  ]);
  await button(page, "action").click();
  await expect(card(page, "action").locator("td").nth(2)).toHaveText("-79");
});

test("a field's name is only ever text", async ({ page, folder }) => {
  const name = `<img src=x onerror=alert(1)>'$(touch owned)"`;
  fs.writeFileSync(`${folder}/name`, name);
  python(
    `${ARRAYS}\nnp.savez("<b>.npz", **{open("name").read(): state, "action": action})`,
    folder,
  );
  await drop(page, `${folder}/<b>.npz`);
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("<b>.npz");
  for (const view of ["Episodes", "Statistics", "Batch"]) {
    await button(page, view).click();
    if (view === "Statistics") await button(page, name).click();
    await expect(card(page, name).getByRole("heading").first()).toContainText(name);
    await expect(page.locator("img")).toHaveCount(1);
  }
  const command = await page.getByRole("figure", { name: "Command" }).locator("pre").textContent();
  await expect(digest(page)).toHaveText(shell(command, folder).digest);
  expect(fs.existsSync(`${folder}/owned`)).toBe(false);
});

test("a pause holds, however late the next tick comes", async ({ page }) => {
  await page.clock.install();
  await page.reload();
  await button(page, "Play").click();
  await page.clock.runFor(500);
  await page.clock.pauseAt(await page.evaluate("Date.now() + 200"));
  await button(page, "Pause").dispatchEvent("click");
  const paused = await position(page).innerText();
  // The page paints, and so ends the timer, only after this tick.
  await page.clock.fastForward(1000);
  await page.clock.runFor(1000);
  await expect(button(page, "Play")).toBeVisible();
  await expect(position(page)).toHaveText(paused);
});

test("the arrow keys step through frames after a speed is chosen", async ({ page }) => {
  await page.getByLabel("Speed").focus();
  await page.getByLabel("Speed").selectOption("30");
  await page.keyboard.press("ArrowRight");
  await expect(position(page)).toContainText("frame 1 /");
  await expect(page.getByLabel("Speed")).toHaveValue("30");
});

test("another file of the same name inherits no choice", async ({ page, folder }) => {
  fs.mkdirSync(`${folder}/b`);
  python(COUNTING.replace("[30, 35, 80]", "[30, 35, 60, 70, 80]"), `${folder}/b`);
  await drop(page, `${folder}/d.npz`);
  await expect(page).toHaveURL(/dropped/);
  await page.getByLabel("Use episode 1").uncheck();
  await drop(page, `${folder}/b/d.npz`);
  await expect(page.getByRole("complementary")).toContainText("5 of 5 · 80 frames");
});

test("one file of a dataset, and an address that fails, get help", async ({ page, folder }) => {
  await button(page, "Open another").click();
  for (const [name, text] of Object.entries({ "info.json": "{}", "file-000.parquet": "PAR1" })) {
    fs.writeFileSync(`${folder}/${name}`, text);
    await pick(page, "Choose a file", `${folder}/${name}`);
    await expect(page.getByRole("alert")).toHaveText(
      `${name} is one file of a dataset; pick that dataset's folder`,
    );
  }
  const address = `${page.url().split("#")[0]}absent.npz`;
  await page.getByLabel("Dataset address").fill(address);
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("absent.npz");
  await expect(page.getByLabel("Dataset address")).toHaveValue(address);
});

test("a click in the overlay of all episodes shows the outlier", async ({ page, folder }) => {
  python(
    `import numpy as np
x = np.tile(np.sin(np.arange(50) / 8), (300, 1))
x[217, 25] = 40
np.savez("o.npz", state=np.stack([-x.ravel(), x.ravel()], 1), episode_ends=np.arange(1, 301) * 50)`,
    folder,
  );
  await drop(page, `${folder}/o.npz`);
  await expect(page.getByRole("banner")).toContainText("300 episodes");
  await card(page, "state").getByLabel("Channel").selectOption("[1]");
  await expect(card(page, "state").getByRole("button")).toHaveText(["[1] 0"]);
  await page.getByLabel("All episodes", { exact: true }).check();
  const plot = page.getByRole("img", { name: "state in all episodes" }).locator(".u-over");
  const { width, height } = await plot.boundingBox();
  await plot.click({ position: { x: (width * 25) / 49, y: height / 20 } });
  await expect(position(page)).toHaveText("Episode 217 · frame 25 / 49");
});

test("long names and digests stay inside their cards", async ({ page, folder }) => {
  const name = "long".repeat(45);
  python(`${ARRAYS}\nnp.savez("${name}.npz", ${name}=state, action=action)`, folder);
  await drop(page, `${folder}/${name}.npz`);
  await expect(page.getByRole("heading", { level: 1 })).toContainText(name);
  for (const view of ["Episodes", "Batch", "Statistics", "Findings", "Clean"]) {
    await button(page, view).click();
    await expect(page.locator("[aria-busy=true]")).toHaveCount(0);
    const overflows = await page
      .locator(".card")
      .evaluateAll((cards) => cards.map((it) => it.scrollWidth > it.clientWidth));
    expect(overflows.length, view).toBeGreaterThan(0);
    expect(overflows, view).not.toContain(true);
  }
});

test("a long job says its cost first, and a stopped check keeps its findings", async ({
  page,
  folder,
}) => {
  python(
    `${ARRAYS}
state[:, 2] = 1
store("big.zarr")
zarr.open_group("big.zarr").create_array("data/img", data=np.ones((203, 512, 512, 3), "u1"), chunks=(8, 512, 512, 3))`,
    folder,
  );
  await drop(page, `${folder}/big.zarr`);
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("big.zarr");
  await button(page, "Findings").click();
  await expect(page.getByLabel("Cost")).toHaveText(/^It reads 160 MB, and takes roughly \d+ /);
  await button(page, "Check them too").click();
  await button(page, "Stop").click();
  await expect(page.getByRole("alert")).toContainText("stopped");
  await expect(card(page, "Findings")).toContainText("dimension 2 is always 1");

  await button(page, "Batch").click();
  await page.getByLabel("Cameras").check();
  await expect(page.getByLabel("Cost")).toContainText("takes roughly");
  await button(page, "Compute for episode 0 alone").click();
  const command = await page.getByRole("figure", { name: "Command" }).locator("pre").innerText();
  expect(command).toContain("--episodes 0");
  await expect(digest(page)).toHaveText(shell(command, folder).digest);
});
