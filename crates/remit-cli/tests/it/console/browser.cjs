// Opens Chromium for a script, and fails the script if a page logs an error or asks another server for anything.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const readline = require("node:readline");
const { chromium } = require("playwright-core");

const given = JSON.parse(process.argv[2]);
const answers = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();

// Has the test do something to the server, and waits until it has.
async function ask(wish) {
  console.log(wish);
  await answers.next();
}

async function browse(script) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const args = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args });
  const faults = [];
  try {
    const context = await browser.newContext({ baseURL: given.url, viewport: { width: 1280, height: 800 }, reducedMotion: "reduce" });
    context.setDefaultTimeout(90_000);
    context.on("weberror", (error) => faults.push(error.error().stack));
    context.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
    context.on("request", (request) => {
      const { origin } = new URL(request.url());
      if (origin !== given.url && origin !== new URL(given.mcp).origin) faults.push(`a request to ${origin}`);
    });
    const page = await context.newPage();
    await script(page).catch(async (error) => {
      console.error(`At ${page.url()}:\n${await page.locator("body").innerText()}`, faults);
      throw error;
    });
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
    process.stdin.destroy();
  }
}

module.exports = { ask, browse, given };
