/**
 * Ends a line of JSON. It escapes Unicode's line and paragraph separators, at which some readers would end it
 * early.
 */
export const jsonLine = (json: string): string =>
  `${json.replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029')}\n`;
