import type { Catalogue } from '../../cluster/catalogue';
import type { CatalogueWriter } from '../../cluster/catalogue-writer';
import type { Definition } from '../../formats/definition';

export interface CatalogueParts {
  readonly catalogue: Catalogue;
  readonly catalogueWriter: CatalogueWriter;
}

/** Records how far a detach has come. `plan` sees the latest definition, and returns false to leave it alone. */
export function recordDetach(
  { catalogue, catalogueWriter }: CatalogueParts,
  name: string,
  plan: (definition: Definition) => Pick<Definition, 'detached' | 'detaching'> | false,
): Promise<void> {
  return catalogueWriter.change(() => {
    const definition = catalogue.require(name);
    const change = plan(definition);
    return change ? [{ ...definition, ...change }] : [];
  });
}

/**
 * Removes the `detaching` value from the definition, once the counter can no longer be closed at that value.
 * It never rejects: a value that stays only delays draws, and the next draw removes it.
 */
export function forgetDetaching(parts: CatalogueParts, name: string, value: string): Promise<void> {
  return recordDetach(
    parts,
    name,
    ({ detached, detaching }) => !detached && detaching === value && { detaching: undefined },
  ).catch(() => undefined);
}
