import { readFileSync } from 'node:fs';
import { IdmintError } from '../../../base/errors';

/** What the value of a parameter in a database's URL may be. */
export interface Rule {
  accepts(value: string): boolean;
  /** Ends the sentence "The parameter must ...". */
  readonly demand: string;
}

/** Any part of a URL may be a piece of the password, so `why` must quote nothing from it. */
export const badUrl = (why: string): IdmintError => new IdmintError('INVALID_REQUEST', why);

export const TEXT: Rule = { accepts: (value) => value !== '', demand: 'not be empty' };
export const NUMBER: Rule = { accepts: (value) => /^\d+$/.test(value), demand: 'be a number' };
export const BOOLEAN = oneOf('true', 'false');
export const FILE = passing(readFileSync, 'name a file that idmint can read');

export function oneOf(...values: string[]): Rule {
  return { accepts: (value) => values.includes(value), demand: `be one of ${values.join(', ')}` };
}

/** A rule that accepts every value for which `check` does not throw. */
export function passing(check: (value: string) => unknown, demand: string): Rule {
  const accepts = (value: string): boolean => {
    try {
      check(value);
      return true;
    } catch {
      return false;
    }
  };
  return { accepts, demand };
}

/**
 * Refuses unknown, repeated and invalid parameters. A driver would ignore an unknown one, even if it asks for TLS.
 * @param tlsHint how to ask this kind of database for TLS
 */
export function checkParameters(query: URLSearchParams, rules: Record<string, Rule>, tlsHint: string): void {
  for (const [index, [name, value]] of [...query].entries()) {
    const rule = Object.hasOwn(rules, name) ? rules[name] : undefined;
    if (!rule) {
      throw badUrl(
        `idmint does not know its parameter number ${index + 1}; it knows ${Object.keys(rules).join(', ')}; for TLS, use ${tlsHint}`,
      );
    }
    if (query.getAll(name).length > 1) throw badUrl(`it sets ${name} twice`);
    if (!rule.accepts(value)) throw badUrl(`${name} must ${rule.demand}`);
  }
}
