import type { PeerCertificate, TLSSocket } from 'node:tls';

const certificates = new WeakMap<TLSSocket, PeerCertificate>();

/** The client's certificate, if it showed one and that was verified. */
export function certificateOf(socket: TLSSocket): PeerCertificate | undefined {
  if (!socket.authorized) return undefined;
  const certificate = certificates.get(socket) ?? socket.getPeerCertificate();
  // Node calls a resumed TLS 1.3 session authorized even if it never had a certificate.
  if (!certificate?.raw) return undefined;
  certificates.set(socket, certificate);
  return certificate;
}
