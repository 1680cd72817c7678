import { formatAddress } from '../base/address';
import { IdmintError } from '../base/errors';
import { isWildcard } from '../server/access/loopback';
import { exposedAddress } from '../server/listeners';
import type { ServeOptions } from './options';

/** Refuses settings that do not fit together, or that would be unsafe. */
export function checkServeOptions(options: ServeOptions): void {
  if (options.ephemeral) checkEphemeral(options);
  const { zookeeper, standalone, tlsCert, tlsKey, tlsCa, tlsClientCa, tlsServerName, advertise } = options;
  if (zookeeper && standalone)
    refuse('--standalone and --zookeeper exclude each other; give only one of them');
  if (!zookeeper && options.zookeeperAuth) refuse('--zookeeper-auth needs --zookeeper');
  if ((tlsCert || tlsKey || tlsCa || tlsClientCa || tlsServerName) && !(tlsCert && tlsKey))
    refuse('TLS needs both --tls-cert and --tls-key');
  if (advertise && (isWildcard(advertise.host) || advertise.port === 0))
    refuse('--advertise must be an address that others can dial, so not 0.0.0.0, :: or port 0');
  const open = exposedAddress(options);
  if (open && !zookeeper && !standalone) {
    refuse(
      `${formatAddress(open)} is beyond loopback, and replicas without ZooKeeper would issue the same IDs; give --zookeeper, or --standalone if this is the only server`,
    );
  }
  if (open && !options.tokens && !tlsClientCa && !options.allowAnonymous) {
    refuse(
      `${formatAddress(open)} is beyond loopback; give --tokens or --tls-client-ca, or --allow-anonymous to let anyone draw IDs`,
    );
  }
}

/** An ephemeral server repeats its IDs after each start, so it takes no setting that suggests real use. */
function checkEphemeral(options: ServeOptions): void {
  const why = '--ephemeral is for tests, and repeats its IDs after each start';
  // A variable can reach a real server by accident, through a shared profile or a deployment's settings.
  if (!process.argv.includes('--ephemeral'))
    refuse(`${why}, so it must be on the command line; unset IDMINT_EPHEMERAL`);
  const forRealUse = {
    '--zookeeper': options.zookeeper,
    '--standalone': options.standalone,
    '--data-dir': options.dataDir,
    '--database': options.database?.length,
    '--name': options.name,
    '--advertise': options.advertise,
  };
  for (const [flag, value] of Object.entries(forRealUse))
    if (value) refuse(`${why}, so it cannot be used with ${flag}; remove that flag, or unset its variable`);
  const open = exposedAddress(options);
  if (open) refuse(`${why}, so it listens only on loopback, and not on ${formatAddress(open)}`);
}

function refuse(message: string): never {
  throw new IdmintError('INVALID_REQUEST', message);
}
