import { hash } from 'node:crypto';
import { html, Markup } from '../markup';
import type { Reply } from '../replies';
import { SCRIPT } from './script';
import { STYLE } from './style';

const only = (source: string): string => `'sha256-${hash('sha256', source, 'base64')}'`;

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  `style-src ${only(STYLE)}`,
  `script-src ${only(SCRIPT)}`,
  'img-src data:',
  "connect-src 'self'",
  "form-action 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join('; ');

const HEADERS = [
  ['content-security-policy', CONTENT_SECURITY_POLICY],
  ['x-content-type-options', 'nosniff'],
  ['referrer-policy', 'no-referrer'],
].flat();

/** A whole page, which loads nothing else. In a live one, each element with `data-live` keeps itself up to date. */
export function pageOf(title: string, content: Markup, { live = false } = {}): Reply {
  const page = html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<link rel="icon" href="data:,">
<style>${new Markup(STYLE)}</style>
<main>${content}</main>
${live && html`<script>${new Markup(SCRIPT)}</script>`}
</html>
`;
  return { type: 'text/html; charset=utf-8', body: page.source, headers: HEADERS };
}
