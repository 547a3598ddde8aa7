// What a person does in the console, from the printed link to signing out.

const assert = require("node:assert/strict");
const { ask, browse, given } = require("./browser.cjs");

browse(async (page) => {
  const sees = (text) => page.getByText(text).filter({ visible: true }).first().waitFor();
  const press = (name, within = page) => within.getByRole("button", { name, exact: true }).first().click();
  const follow = (name) => page.getByRole("link", { name }).first().click();
  const fill = (label, text) => page.getByLabel(label, { exact: true }).filter({ visible: true }).fill(text);
  const dialog = page.getByRole("dialog");

  await page.goto("/agents");
  await fill("Personal token", "remit_wrong");
  await press("Sign in");
  await sees("not a personal token");
  await page.goto(given.link);
  await sees("Start with an agent");

  // A policy, with a mistake first.
  await page.goto("/new/policy");
  const rules = (verdict) => `default: approve\nrules:\n  - { tools: [message_user], verdict: allow }\n  - { tools: [Bash], commands: [ls], verdict: ${verdict} }\n`;
  await fill("Policy, in YAML", rules("maybe"));
  assert.equal(await page.locator("#gutter .mistake").innerText(), "4");
  await fill("Policy, in YAML", rules("allow"));
  await sees("The draft is valid");
  await fill("Command, path or JSON", "ls -l");
  await press("Try it");
  await page.locator("#tried").getByText("Allow", { exact: true }).waitFor();
  await fill("Name", "careful");
  await fill("Summary", "Only listing is free");
  await press("Publish");
  await sees("Published version 1");

  // An agent, with a mistake first. What was typed stays.
  await page.goto("/new/agent");
  await fill("Name", "the releaser");
  await fill("Model", "mock/small");
  await page.getByLabel("Policy").selectOption("careful");
  await press("Create agent");
  await sees("Must be 1 to 64 letters");
  await page.locator("[name=name]").fill("releaser");
  await press("Create agent");
  await fill("New task", "Release the shop");
  const streaming = page.waitForResponse(/\/live/);
  await press("Send task");

  // A reply that is cut off by a crash arrives whole and once, with no reload and nothing typed lost.
  await sees("Which version?");
  await streaming;
  await page.evaluate(() => (window.loadedOnce = true));
  await fill("Your answer", "Version 2");
  await press("Reply");
  await page.locator(".writing").getByText("version 2").waitFor();
  await fill("Message", "Keep it short");
  await ask("kill");
  await sees("Reconnecting");
  await ask("start");
  await page.getByText("Reconnecting").waitFor({ state: "hidden" });
  await ask("release");
  await sees("wants to run a command");
  assert.equal(await page.getByText("Releasing").count(), 1);
  assert.equal(await page.getByText("Releasing").innerHTML(), "Releasing <strong>version 2</strong> to staging.");
  assert.ok(await page.evaluate(() => window.loadedOnce));
  await press("Steer");
  await sees("reads it at its next turn");
  const task = page.url();

  // The inbox, by keyboard. Enter in the note decides nothing.
  await follow("Inbox");
  assert.equal(await page.locator("mark").innerText(), "touch released");
  await fill("Note", "Fine by me");
  for (const key of ["Enter", "Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await fill("Your answer", "No");
  await page.keyboard.press("Control+Enter");
  await sees("Nothing needs you");

  await page.goto(task);
  await sees("All done.");
  await sees("Done after");
  assert.match(await page.locator(".call", { hasText: "touch released" }).textContent(), /Approved by owner: Fine by me/);
  await follow("Changes");
  await page.locator(".diff").getByText("released").waitFor();
  await follow("Receipt");
  await press("Verify the chain");
  await sees("events verify");
  await press("Fork");
  await fill("What to do from there", "Try again");
  await fill("Last turn to keep", "0");
  await press("Start the fork");
  await sees("Which version?");
  await press("Cancel");
  await press("Cancel task", dialog);
  await sees("Cancelled after");

  // A second version of the policy, tried on the past, and then undone.
  await page.goto("/governance/careful");
  await fill("Policy, in YAML", rules("deny"));
  await press("Replay past calls");
  await page.locator("#replayed").getByText("ls && touch released").waitFor();
  await fill("Summary", "No listing");
  await press("Publish");
  await page.locator(".line.added", { hasText: "verdict: deny" }).waitFor();
  await page.locator("summary", { hasText: "Version 1" }).click();
  await press("Revert to version 1");
  await press("Revert to version 1", dialog);
  await sees("Published version 3");

  await page.goto("/new/trigger");
  await fill("Name", "leap-day");
  await fill("Text", "Release the shop");
  await fill("Cron", "0 9 29 2 *");
  await press("Create trigger");
  assert.match(await dialog.getByLabel("Token").inputValue(), /^remit_/);
  await press("Done");
  await sees("Next fires");
  await press("Pause");
  await press("Resume");
  await press("Run now");
  await press("Start the task");
  await sees("Which version?");

  await follow("Connections");
  await press("New connection");
  await fill("Name", "billing");
  await fill("URL", given.mcp);
  await press("Connect", dialog);
  await page.locator("td", { hasText: "refund" }).waitFor();

  await follow("Members");
  await press("New member");
  await fill("Name", "ann");
  await press("Add member");
  const token = await dialog.getByLabel("Token for ann").inputValue();
  await press("Done");
  await page.getByLabel("Role of ann").selectOption("viewer");
  await press("Save");
  await sees("ann now has the role viewer");

  // Signing out ends the session itself, and the link does not work twice.
  const cookies = await page.context().cookies();
  await press("Sign out");
  await sees("Sign in to Remit");
  await page.context().addCookies(cookies);
  await page.goto(given.link);
  await sees("That link has been used");
  await page.goto("/sign-in?next=//127.0.0.1:1/");
  await fill("Personal token", token);
  await press("Sign in");
  await sees("Which version?");
  assert.equal(await page.getByRole("button", { name: "Reply" }).count(), 0);
});
