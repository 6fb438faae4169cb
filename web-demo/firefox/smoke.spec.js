// Firefox plots a dataset, keeps an edit, and gives the command's digest. Playwright drives only
// its own builds of Firefox, so this speaks WebDriver.

import { spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";

import { ARRAYS, MAIN_JOB, expect, python, tensormill, test } from "../tests/support.js";

const BIN = process.env.TENSORMILL_FIREFOX;

async function withFirefox(use) {
  const env = { ...process.env, LD_LIBRARY_PATH: `${BIN}/../lib` };
  const driver = spawn(`${BIN}/geckodriver`, ["--port=0", "--websocket-port=0"], { env });
  const [host] = /127\S+/.exec(await once(driver.stdout, "data"));
  const send = async (path, body, method = "POST") => {
    const options = {
      method,
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    };
    const { value } = await (
      await globalThis.fetch(`http://${host}/session${path}`, options)
    ).json();
    if (value?.error) throw new Error(`${value.error}: ${value.message}`);
    return value;
  };
  const options = { binary: `${BIN}/FirefoxApp/firefox`, args: ["-headless"] };
  const alwaysMatch = { "moz:firefoxOptions": options, timeouts: { implicit: 30_000 } };
  try {
    const { sessionId } = await send("", { capabilities: { alwaysMatch } });
    const own = (path, body = {}, method) => send(`/${sessionId}${path}`, body, method);
    await use(own).finally(() => own("", {}, "DELETE"));
  } finally {
    driver.kill();
  }
}

test("the main job", async ({ folder, view }) => {
  python(`${ARRAYS}\nstore("d.zarr")`, folder);
  const expected = tensormill("batches", `${folder}/d.zarr`, ...MAIN_JOB, "--episodes=0:2");
  await withFirefox(async (send) => {
    const find = (value) => send("/element", { using: "xpath", value });
    const click = async (path) => send(`/element/${Object.values(await find(path))[0]}/click`);
    await send("/url", { url: await view(`${folder}/d.zarr`) });
    await find("//*[@aria-label='state']//canvas");
    await click("//*[@aria-label='Use episode 2']");
    await send("/refresh");
    await click("//button[.='Batch']");
    const args = [await find("//*[@aria-label='Digest']")];
    const shown = await send("/execute/sync", { script: "return arguments[0].innerText", args });
    expect(shown).toBe(expected.digest);
  });
});
