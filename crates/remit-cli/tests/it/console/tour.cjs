// Visits every page, empty and in use: wide and light, then narrow and dark.
// With REMIT_SCREENSHOTS set to a folder, it saves a picture of each there, in both colours at both widths.

const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const axe = require("axe-core");
const { ask, browse, given } = require("./browser.cjs");

const folder = process.env.REMIT_SCREENSHOTS;
const LOOKS = [[1280, "light"], [390, "dark"], ...(folder ? [[1280, "dark"], [390, "light"]] : [])];

browse(async (page) => {
  const flaws = [];
  const api = async (path) => (await page.request.get(path, { headers: { authorization: `Bearer ${given.token}` } })).json();
  const press = (name) => page.getByRole("button", { name }).first().click();

  async function inspect(name, path, prepare) {
    const response = await page.goto(path);
    assert.equal(response.status(), name === "missing" ? 404 : 200, path);
    await prepare?.();
    await page.evaluate(axe.source);
    for (const [width, colorScheme] of LOOKS) {
      await page.setViewportSize({ width, height: 800 });
      await page.emulateMedia({ colorScheme });
      await page.evaluate(() => scrollTo(0, 0));
      if (folder) await page.screenshot({ path: `${folder}/${name}-${width}-${colorScheme}.png`, fullPage: true, caret: "initial" });
      const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
      for (const { id, nodes } of violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
        flaws.push(`${name}, ${width}, ${colorScheme}: ${id} at ${nodes[0].html}: ${nodes[0].failureSummary}`);
      }
      if ((await page.evaluate(() => document.documentElement.scrollWidth)) > width) flaws.push(`${name} is wider than ${width}`);
    }
  }

  await inspect("sign-in", "/sign-in");
  await page.getByLabel("Personal token").fill(given.token);
  await press("Sign in");
  await page.waitForURL("/");
  for (const name of ["inbox", "agents", "spend", "triggers", "connections"]) {
    await inspect(`empty-${name}`, name === "inbox" ? "/" : `/${name}`);
  }

  await ask("populate");
  const { items: tasks } = await api("/v1/agents/bug-fixer/tasks");
  const task = (start) => `/tasks/${tasks.find(({ text }) => text.startsWith(start)).id}`;
  const tabs = (name, path, tabs) => tabs.map((tab) => [`${name}-${tab}`, `${path}?tab=${tab}`]);
  for (const stop of [
    ["inbox", "/"],
    ["agents", "/agents"],
    ...tabs("agent", "/agents/bug-fixer", ["board", "tasks", "deliverables", "revisions"]),
    ["agent-schedules", "/agents/research?tab=schedules"],
    ["agent-edit", "/agents/bug-fixer/edit"],
    ["task-waiting", task("Fix the totals")],
    ["task-timeline", task("Fix the failing"), () => page.locator("summary", { hasText: "Edit" }).click()],
    ...tabs("task", task("Fix the failing"), ["cost", "changes", "spec", "receipt"]),
    ["governance", "/governance"],
    ["policy", "/governance/production", async () => {
      const draft = page.getByLabel("Policy, in YAML");
      await draft.fill((await draft.inputValue()).replace("sh test.sh, ", ""));
      await page.getByLabel("Command, path or JSON").fill("git push --force");
      await press("Try it");
      await press("Replay past calls");
      await page.getByText("would change.").waitFor();
      await page.getByText("The draft is valid").waitFor();
      await page.evaluate(() => (window.onbeforeunload = null));
    }],
    ["policy-history", "/governance/production?tab=history"],
    ["spend", "/spend"],
    ...tabs("triggers", "/triggers", ["triggers", "deliveries"]),
    ["trigger", "/triggers/morning-digest"],
    ["trigger-edit", "/triggers/morning-digest/edit"],
    ["connections", "/connections"],
    ["connection-new", "/connections", () => press("New connection")],
    ["connection", "/connections/billing"],
    ...tabs("members", "/members", ["members", "tokens", "audit"]),
    ["missing", "/agents/nobody"],
  ]) {
    await inspect(...stop);
  }
  assert.deepEqual(flaws, []);

  // On a phone, a braked task goes on once its cap is raised, and a deliverable is saved as a file.
  await page.setViewportSize({ width: 390, height: 800 });
  await page.goto("/");
  await press("Raise the cap");
  await page.locator("tr", { hasText: "Compare our prices" }).getByText("Done").waitFor();
  await page.goto("/agents/bug-fixer?tab=deliverables");
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByTitle("Download").click()]);
  assert.equal(readFileSync(await download.path(), "utf8"), "It added.");

  // Saving a trigger's form as it stands changes nothing.
  const trigger = await api("/v1/triggers/morning-digest");
  await page.goto("/triggers/morning-digest/edit");
  await press("Save");
  await page.getByText("Next fires").waitFor();
  assert.deepEqual(await api("/v1/triggers/morning-digest"), trigger);
});
