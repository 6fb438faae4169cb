import process from "node:process";

import { defineConfig } from "@playwright/test";

export default defineConfig({
  timeout: 90_000,
  expect: { timeout: 30_000 },
  workers: 1,
  reporter: "list",
  forbidOnly: true,
  projects: [
    { name: "tests", testDir: "tests" },
    { name: "bench", testDir: "bench" },
    { name: "firefox", testDir: "firefox" },
  ],
  use: {
    viewport: { width: 1280, height: 800 },
    launchOptions: {
      executablePath: process.env.TENSORMILL_CHROMIUM,
      args: ["--disable-quic", "--disable-background-networking", "--disable-component-update"],
    },
  },
});
