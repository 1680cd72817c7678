import { X509Certificate } from 'node:crypto';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { ServerCredentials } from '@grpc/grpc-js';
import type { Environment } from '../../base/environment';
import { about } from '../../base/errors';
import type { TlsOptions } from '../../client/connection';
import { watchFiles } from './watched-files';

export interface TlsFiles {
  readonly cert: string;
  readonly key: string;
  /** The authority that signed the other nodes' certificates. */
  readonly ca?: string;
  /** The authority that signed the clients' certificates. If it is set, clients need a certificate. */
  readonly clientCa?: string;
  readonly serverName?: string;
}

/** The node's certificates, as they are on disk now. Connections that are open keep the ones they began with. */
export class Certificates {
  /** For listeners. */
  context!: SecureContextOptions;
  /** For calling other nodes. */
  asClient!: TlsOptions;
  private readonly listeners: (() => void)[] = [];

  private constructor(readonly mutual: boolean) {}

  static async watch(env: Environment, files: TlsFiles): Promise<Certificates> {
    const certificates = new Certificates(files.clientCa !== undefined);
    await watchFiles(env, [files.cert, files.key, files.ca, files.clientCa], ([cert, key, ca, clientCa]) => {
      about(
        `${files.cert} and ${files.key}`,
        () => new X509Certificate(cert ?? '') && createSecureContext({ cert, key }),
      );
      // TLS would accept any text as a list of authorities, and then trust nobody.
      if (ca !== undefined) about(`${files.ca}`, () => new X509Certificate(ca));
      if (clientCa !== undefined) about(`${files.clientCa}`, () => new X509Certificate(clientCa));
      certificates.context = { cert, key, ca: clientCa };
      certificates.asClient = { cert, key, ca: ca ?? clientCa, serverName: files.serverName };
      for (const listener of certificates.listeners) listener();
    });
    return certificates;
  }

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }
}

export class ReloadingCredentials extends ServerCredentials {
  constructor(certificates: Certificates) {
    super(
      { requestCert: certificates.mutual, rejectUnauthorized: certificates.mutual },
      certificates.context,
    );
    certificates.onChange(() => this.updateSecureContextOptions(certificates.context));
  }

  _equals(other: ServerCredentials): boolean {
    return this === other;
  }
}
