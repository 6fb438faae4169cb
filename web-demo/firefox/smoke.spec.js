// Firefox plots a dataset, keeps an edit, and gives the command's digest.

import {
  ARRAYS,
  MAIN_JOB,
  button,
  card,
  digest,
  expect,
  python,
  tensormill,
  test,
} from "../tests/support.js";

test("the main job", async ({ page, folder, view }) => {
  python(`${ARRAYS}\nstore("d.zarr")`, folder);
  await page.goto(await view(`${folder}/d.zarr`));
  await expect(card(page, "state").locator("canvas")).toBeVisible();
  await page.getByLabel("Use episode 2").uncheck();
  await page.reload();
  await button(page, "Batch").click();
  const expected = tensormill("batches", `${folder}/d.zarr`, ...MAIN_JOB, "--episodes=0:2");
  await expect(digest(page)).toHaveText(expected.digest);
});
