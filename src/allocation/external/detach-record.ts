import type { Catalogue } from '../../cluster/catalogue';
import type { Definition } from '../../formats/definition';

/** Records how far a detach has come. `plan` sees the latest definition, and returns false to leave it alone. */
export function recordDetach(
  catalogue: Catalogue,
  name: string,
  plan: (definition: Definition) => Pick<Definition, 'detached' | 'detaching'> | false,
): Promise<void> {
  return catalogue.change(() => {
    const definition = catalogue.require(name);
    const change = plan(definition);
    return change ? [{ ...definition, ...change }] : [];
  });
}

/**
 * Takes back the record of a value at which the counter will not be closed any more.
 * Never rejects: a record that stays only delays draws, until the next one takes it back.
 */
export function forgetDetaching(catalogue: Catalogue, name: string, value: string): Promise<void> {
  return recordDetach(
    catalogue,
    name,
    ({ detached, detaching }) => !detached && detaching === value && { detaching: undefined },
  ).catch(() => undefined);
}
