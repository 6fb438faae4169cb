// Latency profiles: points, the curve with its band, and the command's answers.

import fs from "node:fs";
import path from "node:path";
import process from "node:process";

import { card, drop, expect, needsRealData, shell, tensormill, test } from "./support.js";

const GEMM = `op;dtype;m;n;k;latency_us
gemm;<b>x;1024;4096;4096;43,1
gemm;<b>x;2048;4096;4096;86,7
gemm;<b>x;4096;4096;4096;166,0
gemm;<b>x;8192;4096;4096;0
`;

async function expectAnswer(page, query, { latency_us, source }) {
  await page.getByLabel("Query", { exact: true }).fill(query);
  const shown = async () =>
    parseFloat(await page.getByLabel("latency", { exact: true }).innerText());
  await expect.poll(async () => (await shown()) / latency_us).toBeCloseTo(1, 2);
  await expect(page.getByLabel("source", { exact: true })).toHaveText(source);
}

test("a dropped table shows its points, and a band that widens beyond them", async ({
  page,
  site,
  folder,
}) => {
  const file = path.join(folder, "gemm.csv");
  fs.writeFileSync(file, GEMM);
  await page.goto(site);
  await drop(page, file);
  await expect(page.getByLabel("Table", { exact: true })).toHaveText("gemm dtype=<b>x (3 points)");
  await expect(card(page, "Curve").locator("circle")).toHaveCount(3);
  await expect(page.getByText("1 warning")).toBeVisible();
  const band = (await page.locator("polygon").getAttribute("points"))
    .split(" ")
    .map((it) => it.split(",").map(Number));
  const heights = band.slice(0, band.length / 2).map(([, top], at) => band.at(-1 - at)[1] - top);
  expect(heights.at(-1)).toBeGreaterThan(3 * Math.min(...heights));

  await expectAnswer(page, "gemm m=32768", tensormill("perf", "lookup", file, "gemm", "m=32768"));
  await expectAnswer(page, "aten.mm --shapes '2048,4096;4096,4096'", {
    latency_us: 86.7,
    source: "measured",
  });
  await page.getByLabel("Query", { exact: true }).fill("conv --shapes=1,2");
  await expect(card(page, "Lookup")).toContainText("unmapped");
  for (const [query, cause] of Object.entries({
    "gemm m=1e300": "m cannot be 1e300",
    "gemm m=1 m=2": "'m' is given twice",
  })) {
    await page.getByLabel("Query", { exact: true }).fill(query);
    await expect(page.getByRole("alert")).toHaveText(cause);
    expect(() => tensormill("perf", "lookup", file, ...query.split(" "))).toThrow(cause);
  }
});

test("each real profile's own example has the command's answer", async ({ page, view, opened }) => {
  needsRealData();
  test.slow();
  const tables = `${process.env.TENSORMILL_FIXTURES}/data/perf/tables`;
  for (const name of fs.readdirSync(tables, { recursive: true }).filter((it) => it.includes("."))) {
    await page.goto(await view(`${tables}/${name}`));
    opened.push(new URL(page.url()).origin);
    const example = await page.getByLabel("Query", { exact: true }).getAttribute("placeholder");
    if (!example) continue;
    const answer = shell(`tensormill perf lookup ${tables}/${name} ${example}`);
    await expectAnswer(page, example.replaceAll("'", ""), answer);
    await expectAnswer(page, "", answer);
  }
});

test("a saved source of real profiles answers as the command does", async ({
  page,
  view,
  folder,
}) => {
  needsRealData();
  const [tables, source] = [
    `${process.env.TENSORMILL_FIXTURES}/data/perf/tables`,
    path.join(folder, "saved"),
  ];
  tensormill(
    "perf",
    "import",
    `${tables}/ascend`,
    `${tables}/../splits/h100-nccl.random.train.csv`,
    "--out",
    source,
  );
  const all = tensormill("perf", "tables", source).tables;
  await page.goto(await view(source));
  await expect(page.getByLabel("Table", { exact: true }).locator("option")).toHaveCount(all.length);
  const at = all.findIndex(({ axes }) => axes.some(({ name }) => name === "devices"));
  await page.getByLabel("Table", { exact: true }).selectOption(String(at));
  await page.getByLabel("devices", { exact: true }).selectOption("4");
  await expect(card(page, "Curve").locator("circle")).not.toHaveCount(0);
  const words = [
    all[at].operator,
    ...Object.entries(all[at].keys).map((it) => it.join("=")),
    "devices=4",
    "size=3000000",
  ];
  await expectAnswer(page, words.join(" "), tensormill("perf", "lookup", source, ...words));
});

const table = (factor) =>
  "op,dtype,m,n,k,latency_us\n" +
  [64, 256, 1024, 4096].map((m) => `gemm,bf16,${m},512,512,${(factor * m) / 8}\n`).join("");

test("a model's breakdown has the command's total, and says what it lacks", async ({
  page,
  site,
  folder,
}) => {
  const [file, config, saved] = ["gemm.csv", "config.json", "price.json"].map((it) =>
    path.join(folder, it),
  );
  const sizes = { n_layer: 2, n_embd: 512, n_head: 8, vocab_size: 1000 };
  fs.writeFileSync(file, table(1));
  fs.writeFileSync(config, JSON.stringify({ model_type: "gpt2", ...sizes }));
  const { steps } = tensormill("perf", "model", file, config, "--batch=1", "--length=2048");
  await page.goto(site);
  await drop(page, file);
  const model = card(page, "Model");
  const total = async () => parseFloat(await model.getByLabel("Total").innerText());
  await model.locator("input[type=file]").setInputFiles(config);
  await expect.poll(async () => (await total()) / steps[0].latency_us).toBeCloseTo(1, 2);
  await expect(model).toContainText("The total is partial");
  await expect(model.getByRole("row", { name: /attention\.core/ })).toContainText("unknown");
  await model.getByLabel("Phase").selectOption("decode");
  await expect.poll(async () => (await total()) / steps[1].latency_us).toBeCloseTo(1, 2);
  await model.getByLabel("Devices").fill("3");
  await expect(model).toContainText("3 devices cannot share 8 heads");

  const entry = { operator: "aten.mm", calls: 1, latency_us: 5, low_us: 4, high_us: 7, note: "" };
  const entries = ["<b>h.0.mlp", "<b>h.1.mlp"].map((module) => ({ ...entry, module }));
  fs.writeFileSync(saved, JSON.stringify({ entries }));
  await model.locator("input[type=file]").setInputFiles(saved);
  await expect(model.getByRole("row").nth(1)).toHaveText("<b>h.*.mlp210 µs8 to 14 µs");
});

test("dropped profiles that disagree are refused together", async ({ page, site, folder }) => {
  const [slow, fast] = ["slow.csv", "fast.csv"].map((it) => path.join(folder, it));
  fs.writeFileSync(slow, table(3));
  fs.writeFileSync(fast, table(1));
  await page.goto(site);
  await drop(page, slow, fast);
  await expect(page.getByText(/slow.csv: it and fast.csv .* 3.0 times apart/)).toBeVisible();
});
