import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDirectory } from './process';

const NEW_KEY = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes', '-days', '2'];

function makeCertificate(name: string, flags: string[]) {
  const directory = tempDirectory();
  const [certFile, keyFile] = [join(directory, 'cert.pem'), join(directory, 'key.pem')];
  const files = ['-out', certFile, '-keyout', keyFile];
  execFileSync('openssl', ['req', '-x509', ...NEW_KEY, '-subj', `/CN=${name}`, ...files, ...flags], {
    stdio: 'pipe',
  });
  return { certFile, keyFile, cert: readFileSync(certFile, 'utf8'), key: readFileSync(keyFile, 'utf8') };
}

export type Certificate = ReturnType<typeof makeCertificate>;

/** A certificate authority. `sign` takes alternative names as openssl does: "DNS:a.example,URI:…". */
export function newAuthority(name: string) {
  const own = makeCertificate(name, []);
  const sign = (subject: string, alternatives?: string) =>
    makeCertificate(subject, [
      ...['-CA', own.certFile, '-CAkey', own.keyFile, '-addext', 'basicConstraints=critical,CA:FALSE'],
      ...(alternatives ? ['-addext', `subjectAltName=${alternatives}`] : []),
    ]);
  return { ...own, sign };
}
