import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { IdmintError, toIdmintError } from '../../base/errors';
import type { Caller } from '../access/access';
import { certificateOf } from '../access/client-certificate';
import type { Gateway } from '../gateway';
import { Transaction } from './transaction';
import type { ProtocolVersion } from './wire';

/** What a connection's commands remember. */
export class Session {
  version: ProtocolVersion = 2;
  clientName = '';
  quit = false;
  readonly transaction: Transaction;
  private token?: string;
  private identity?: Caller | IdmintError;
  private accessRevision = -1;

  constructor(
    readonly gateway: Gateway,
    private readonly socket: Socket,
    readonly id: number,
  ) {
    this.transaction = new Transaction(gateway.calls.transactions);
  }

  /** Who is calling, or why nobody may. It follows the tokens file, so a withdrawn token stops working at once. */
  get caller(): Caller | IdmintError {
    const { revision } = this.gateway.access;
    if (!this.identity || this.accessRevision !== revision) {
      this.identity = this.identify(this.token);
      this.accessRevision = revision;
    }
    return this.identity;
  }

  /** Returns false, and changes nothing, if the token is refused. */
  signIn(token: string): boolean {
    if (this.identify(token) instanceof IdmintError) return false;
    this.token = token;
    this.identity = undefined;
    return true;
  }

  private identify(token: string | undefined): Caller | IdmintError {
    const { access } = this.gateway;
    const certificate = certificateOf(this.socket as TLSSocket);
    try {
      access.requireCertificate(certificate);
      return access.identify(token, () => certificate);
    } catch (error) {
      return toIdmintError(error);
    }
  }
}
