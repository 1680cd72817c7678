import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';
import { onCleanUp } from '../../support/process';

/** The Chromium that CHROMIUM names, or else the one on the PATH. */
export async function launchBrowser() {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
    ],
  });
  onCleanUp(() => browser.close());
  return browser;
}
