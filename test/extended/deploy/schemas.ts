import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv';
import { parse } from 'yaml';
import { CACHE } from './tools';

/** Makes an OpenAPI schema refuse unknown fields, as the API server does under strict validation. */
function strict(schema) {
  if (typeof schema !== 'object' || schema === null) return schema;
  if (Array.isArray(schema)) return schema.map(strict);
  if (schema.format === 'int-or-string' || schema['x-kubernetes-int-or-string'] === true)
    return { type: ['integer', 'string'] };
  const copy = Object.fromEntries(Object.entries(schema).map(([key, value]) => [key, strict(value)]));
  if (copy.type === 'object' && copy.properties) copy.additionalProperties ??= false;
  return copy;
}

const read = (path: string) => readFileSync(join(CACHE, path), 'utf8');
const definitions = strict(JSON.parse(read('kubernetes/swagger.json')).definitions);
const ajv = new Ajv({
  strict: false,
  allErrors: true,
  validateFormats: false,
  // The operator's patterns are Go's, which sets this flag within the pattern.
  code: {
    regExp: (pattern: string) => new RegExp(pattern.replace('(?i)', ''), /\(\?i\)/.test(pattern) ? 'i' : ''),
  },
});
ajv.addSchema({ definitions }, 'kubernetes');

function validatorOf(apiVersion: string, kind: string) {
  if (apiVersion.startsWith('monitoring.coreos.com/')) {
    const { spec } = parse(read(`operator/monitoring.coreos.com_${kind.toLowerCase()}s.yaml`));
    const { schema } = spec.versions.find(({ name }) => `${spec.group}/${name}` === apiVersion);
    return ajv.compile(strict(schema.openAPIV3Schema));
  }
  const name = Object.keys(definitions).find((key) =>
    definitions[key]['x-kubernetes-group-version-kind']?.some(
      (each) => each.kind === kind && [each.group, each.version].filter(Boolean).join('/') === apiVersion,
    ),
  );
  if (!name) throw new Error(`Kubernetes has no ${kind} in ${apiVersion}`);
  return ajv.getSchema(`kubernetes#/definitions/${name}`);
}

export function schemaErrors(object): string[] {
  const validate = validatorOf(object.apiVersion, object.kind);
  validate(object);
  return (validate.errors ?? []).map(
    ({ instancePath, message, params }) =>
      `${object.kind} ${object.metadata.name}${instancePath} ${message} ${JSON.stringify(params)}`,
  );
}
