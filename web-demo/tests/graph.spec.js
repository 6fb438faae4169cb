// Graphs: one digest with the command, and a step's subgraph and masks.

import path from "node:path";

import { button, card, digest, drop, expect, python, shell, tensormill, test } from "./support.js";

const WRITE = `
import sys, pathlib
sys.path.append(${JSON.stringify(path.resolve("../tests/bench"))})
import graph_folder
graph_folder.write(pathlib.Path("air"), graph_folder.generated(20, 300, 2400))
`;

test("the browser, the CPU and the GPU give one digest", async ({ page, view, folder }) => {
  python(WRITE, folder);
  await page.goto(`${await view(path.join(folder, "air"))}#size=40&fold=1&epoch=3`);
  await button(page, "Compute the digest").click();
  const command = await page.getByRole("figure", { name: "Command" }).locator("pre").innerText();
  await expect(digest(page)).toHaveText(shell(command, folder).digest);
  await expect(digest(page)).toHaveText(shell(`${command} --device gpu`, folder).digest);
});

test("a dropped graph shows a channel, and the subgraph and masks of a step", async ({
  page,
  site,
  folder,
}) => {
  const expected = python(
    `${WRITE}
import json, numpy as np, tensormill
step = tensormill.GraphData("air", to="numpy").step(12, size=50)
values = np.load("air/groupB.npy")[12, :, 3].astype("f2")
print(json.dumps([step["ei"].shape[1], float(step["mask/static"].mean()), float(values.min()), float(values.max())]))`,
    folder,
  );
  const [edges, hidden, least, most] = JSON.parse(expected);
  await page.goto(site);
  await drop(page, path.join(folder, "air"));
  await page.getByLabel("Group", { exact: true }).selectOption("meteorology");
  await page.getByLabel("Channel").selectOption("3");
  await page.getByLabel("Day", { exact: true }).fill("12");
  await page.getByLabel("Nodes drawn").fill("50");
  await expect(card(page, "Nodes")).toBeInViewport({ ratio: 0.8 });
  await expect(card(page, "Nodes")).toContainText(`50 nodes, ringed, and ${edges} edges`);
  await expect(page.getByRole("group", { name: "static" })).toContainText(
    `${(hidden * 100).toFixed(1)}% hidden`,
  );
  const ends = (await page.getByLabel("Range of values").innerText()).split(/\s+/).map(Number);
  expect(ends).toEqual([expect.closeTo(least, 1), expect.closeTo(most, 1)]);
  const painted = await page.getByLabel("Nodes by their value").evaluate((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return new Set(new Uint32Array(data.buffer)).size;
  });
  expect(painted).toBeGreaterThan(30);
});

test("a graph with its own recipe is normalized as the command does it", async ({
  page,
  view,
  folder,
}) => {
  python(
    `
import numpy as np
np.save("x.npy", np.random.default_rng(0).normal(1e5, 900, (9, 4, 2)))
np.save("edges.npy", [[0, 1], [1, 3]])
np.save("places.npy", np.eye(4, 2))
open("graph.toml", "w").write("""positions = "places"
resident = "float16"
group = [{ name = "<b>x", sources = [{ array = "x", normalize = "mean-std" }] }]""")`,
    folder,
  );
  await page.goto(await view(folder));
  await expect(card(page, "Nodes").getByRole("heading")).toContainText("Map");
  await expect(page.getByLabel("Group", { exact: true })).toHaveText("<b>x");
  await button(page, "Compute the digest").click();
  await expect(digest(page)).toHaveText(tensormill("graph", "batches", folder).digest);
});

test("channels have names and units, gaps a key, and some days no step", async ({
  page,
  view,
  folder,
}) => {
  python(
    `
import numpy as np
x = np.random.default_rng(0).normal(size=(30, 4, 3))
np.save("y.npy", x[..., 0])
x[5, 1, 2] = np.nan
np.save("x.npy", x)
np.save("edges.npy", [[0, 1], [1, 3]])
open("graph.toml", "w").write("""window = 2
horizons = 1
split_days = [20]
targets = { array = "y" }
group = [{ name = "g", fill = 0, sources = [{ array = "x", channels = "1:3", normalize = "mean-std" }] }]""")`,
    folder,
  );
  await page.goto(`${await view(folder)}#day=5&channel=1`);
  await expect(page.getByLabel("Channel").locator("option")).toHaveText(["x[1]", "x[2]"]);
  await expect(page.getByLabel("Units")).toHaveText("x[2] in standard deviations from its mean");
  await expect(card(page, "Nodes")).toContainText("NaN or a gap");
  await page.getByLabel("Day", { exact: true }).fill("25");
  await expect(card(page, "Nodes")).toContainText("in the held-out period 1, the step has 4 nodes");
  await expect(card(page, "Nodes")).not.toContainText("NaN or a gap");
  await page.getByLabel("Day", { exact: true }).fill("29");
  await expect(card(page, "Nodes")).toContainText("this day has no step");
});
