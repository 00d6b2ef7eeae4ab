import { expect, test } from "vitest";
import { asking, chain, ScriptedModel } from "../support/graphs.ts";
import { inEachSetup } from "./setups.ts";

/** Answers with what it was sent. */
const parrot = { graph: chain({ chat: asking(new ScriptedModel((messages) => [messages.at(-1).text])) }) };

const TABLE = `| 订单编号 | 商品名称 | 配送方式 | 预计送达 | 退货政策 | 备注 |
| --- | --- | --- | --- | --- | --- |
| 2026-001 | 越野跑鞋和羊毛袜 | 顺丰速运次日达 | 三到五个工作日 | 三十天内免费退货 | 请放在门口的快递柜 |`;

inEachSetup(({ start, chromium }) => {
  test("Chinese ranges, bold and links are shown as they were meant", async () => {
    const ui = await start(parrot);
    await ui.say(
      [
        "3~5天，偏远地区7~10天，~~作废~~",
        "**注意：**配送需要签收。",
        "请看https://example.com/a，谢谢。**https://example.com/b**，官网：www.example.com。好的",
        "[北京](https://example.com/北京（市）)、`https://example.com/c，d`",
      ].join("\n\n"),
    );
    await ui.reads(
      ".markdown p",
      "3~5天，偏远地区7~10天，作废",
      "注意：配送需要签收。",
      "请看https://example.com/a，谢谢。https://example.com/b，官网：www.example.com。好的",
      "北京、https://example.com/c，d",
    );
    await ui.reads(".markdown del", "作废");
    await ui.reads(".markdown strong", "注意：", "https://example.com/b");
    expect(await ui.page.locator(".markdown a").evaluateAll((all) => all.map(({ href }) => decodeURI(href)))).toEqual([
      "https://example.com/a",
      "https://example.com/b",
      "http://www.example.com/",
      "https://example.com/北京（市）",
    ]);
  });

  test("arithmetic, lines, links before Chinese, Arabic and numbered years are shown as written", async () => {
    const ui = await start(parrot);
    await ui.say(
      [
        "3*4*5=60, 2**3 + 2**4, and *this* is **meant**",
        "one\ntwo\nthree",
        "见https://example.com/a了解更多，https://example.com/首页和https://example.com/wiki/北京",
        "مرحبا بالعالم!",
        "2024. A good year\n2020. A bad one",
      ].join("\n\n"),
    );
    await ui.status("Live · Finished");
    const all = (selector, read) => ui.page.locator(`.markdown ${selector}`).evaluateAll(read);
    expect((await ui.texts(".markdown p")).slice(0, 2)).toEqual([
      "3*4*5=60, 2**3 + 2**4, and this is meant",
      "one\ntwo\nthree",
    ]);
    expect(await all("a", (links) => links.map(({ href }) => decodeURI(href)))).toEqual([
      "https://example.com/a",
      "https://example.com/",
      "https://example.com/wiki/北京",
    ]);
    expect(await all("p", (blocks) => blocks.map((block) => getComputedStyle(block).direction))).toEqual([
      "ltr",
      "ltr",
      "ltr",
      "rtl",
    ]);
    expect(await all("li", (items) => items.map(({ value }) => value))).toEqual([2024, 2020]);
    const [spare] = await all("ol", (lists) =>
      lists.map((list) => {
        const { font, paddingLeft } = getComputedStyle(list);
        const pen = Object.assign(document.createElement("canvas").getContext("2d"), { font });
        return parseFloat(paddingLeft) - pen.measureText("2024. ").width;
      }),
    );
    expect(spare).toBeGreaterThanOrEqual(0);
  });

  test("on a phone, a table with Chinese cells is readable and scrolls sideways", async () => {
    const ui = await start(parrot, { browser: { viewport: { width: 390, height: 800 } } });
    await ui.say(TABLE);
    await ui.status("Live · Finished");
    const { narrowest, scrolls, right } = await ui.page.locator(".table").evaluate((table) => ({
      narrowest: Math.min(...[...table.querySelectorAll("td")].map((cell) => cell.clientWidth)),
      scrolls: table.scrollWidth > table.clientWidth,
      right: table.getBoundingClientRect().right,
    }));
    expect(narrowest).toBeGreaterThan(5 * 14);
    expect(scrolls).toBe(true);
    expect(right).toBeLessThanOrEqual(390);
  });

  test("code is highlighted and can be copied, and what does that is fetched only then", async () => {
    const browser = chromium ? { permissions: ["clipboard-read", "clipboard-write"] } : undefined;
    const ui = await start(parrot, { browser });
    const scripts = () =>
      ui.page.evaluate(
        () => performance.getEntriesByType("resource").filter(({ name }) => name.endsWith(".js")).length,
      );
    await ui.say("plain");
    await ui.status("Live · Finished");
    const before = await scripts();
    const code = 'const tag = "<b>";\nreturn 1;';
    await ui.say(`\`\`\`ts\n${code}\n\`\`\`\n\n\`\`\`nosuchlanguage\nx\n\`\`\``);
    await ui.reads(".hljs-keyword", "const", "return");
    await ui.reads(".code-block pre", code, "x");
    expect(await scripts()).toBe(before + 1);
    if (!chromium) return;
    await ui.button("Copy the code").first().click();
    await expect.poll(() => ui.page.evaluate(() => navigator.clipboard.readText())).toBe(code);
  });
});
