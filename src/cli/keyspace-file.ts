import { about } from '../base/errors';
import { readText } from '../base/text-file';
import { type KeyspaceSpec, parseSpecs } from '../formats/keyspace-spec';
import { parseYamlList } from '../formats/yaml-list';

/**
 * Reads an apply file, and checks each setting by itself.
 * @param stdin whether "-" means standard input
 */
export async function readKeyspaceFile(file: string, { stdin = false } = {}): Promise<KeyspaceSpec[]> {
  const text = await readText(file, { stdin });
  return about(file, () => parseSpecs(parseYamlList(text, 'keyspaces')));
}
