//! TLS 1.3 in which both ends prove that they know the run's secret.
//!
//! The secret is the seed of an Ed25519 key. Each end presents that key (RFC 7250) and accepts no other.

use std::io;
use std::sync::Arc;

use ring::rand::SystemRandom;
use ring::signature::{ED25519, ED25519_PUBLIC_KEY_LEN, UnparsedPublicKey};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::ring::{cipher_suite, kx_group, sign};
use rustls::crypto::{CryptoProvider, GetRandomFailed, KeyProvider, SecureRandom, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, SigningKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// What precedes the seed in an Ed25519 key's PKCS #8 form (RFC 8410).
const KEY_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

#[derive(Debug)]
struct SameKey {
    public: SubjectPublicKeyInfoDer<'static>,
}

/// A provider must name a source of random bytes and a reader of keys. The one key here is made, not read.
#[derive(Debug)]
struct OnlyRandomness;

impl SecureRandom for OnlyRandomness {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        ring::rand::SecureRandom::fill(&SystemRandom::new(), bytes).map_err(|_| GetRandomFailed)
    }
}

impl KeyProvider for OnlyRandomness {
    fn load_private_key(&self, _: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        Err(Error::General("no key is loaded".into()))
    }
}

pub fn ends(secret: &[u8; 32]) -> io::Result<(TlsAcceptor, TlsConnector)> {
    configure(secret).map_err(io::Error::other)
}

fn configure(secret: &[u8; 32]) -> Result<(TlsAcceptor, TlsConnector), Error> {
    // Ring lacks post-quantum key exchange, but is small. Its default provider would put every curve and RSA in each worker.
    let provider = Arc::new(CryptoProvider {
        cipher_suites: vec![cipher_suite::TLS13_AES_128_GCM_SHA256],
        kx_groups: vec![kx_group::X25519],
        signature_verification_algorithms: WebPkiSupportedAlgorithms { all: &[], mapping: &[] },
        secure_random: &OnlyRandomness,
        key_provider: &OnlyRandomness,
    });
    let key = sign::any_eddsa_type(&[KEY_PREFIX, secret].concat().into())?;
    let public = key.public_key().ok_or(Error::NoCertificatesPresented)?.to_vec();
    let identity = Arc::new(CertifiedKey::new(vec![public.clone().into()], key));
    let verifier = Arc::new(SameKey { public: public.into() });

    let mut server = ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(verifier.clone())
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(identity.clone())));
    server.send_tls13_tickets = 0;
    let mut client = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(identity)));
    (client.resumption, client.enable_sni) = (Resumption::disabled(), false);
    Ok((Arc::new(server).into(), Arc::new(client).into()))
}

impl SameKey {
    fn check(&self, presented: &CertificateDer<'_>) -> Result<(), Error> {
        if **presented == *self.public { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

/// The methods that the two verifiers' traits have in common.
macro_rules! signatures_of_the_one_key {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(CertificateError::BadSignature.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            // The key itself ends its description.
            let key = &self.public[self.public.len() - ED25519_PUBLIC_KEY_LEN..];
            match UnparsedPublicKey::new(&ED25519, key).verify(message, signature.signature()) {
                Ok(()) => Ok(HandshakeSignatureValid::assertion()),
                Err(_) => Err(CertificateError::BadSignature.into()),
            }
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for SameKey {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(presented).map(|()| ServerCertVerified::assertion())
    }

    signatures_of_the_one_key!();
}

impl ClientCertVerifier for SameKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(presented).map(|()| ClientCertVerified::assertion())
    }

    signatures_of_the_one_key!();
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the server, and the client, got through the handshake.
    async fn shake(server: TlsAcceptor, client: TlsConnector) -> (bool, bool) {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (server, client) =
            tokio::join!(server.accept(near), client.connect("omr".try_into().unwrap(), far));
        (server.is_ok(), client.is_ok())
    }

    #[tokio::test]
    async fn only_ends_with_the_same_secret_connect() {
        let (server, client) = ends(&[1; 32]).unwrap();
        assert_eq!(shake(server.clone(), client).await, (true, true));
        assert_eq!(shake(server, ends(&[2; 32]).unwrap().1).await, (false, false));
    }

    #[tokio::test]
    async fn a_client_that_knows_only_the_public_key_is_refused() {
        let (server, client) = ends(&[1; 32]).unwrap();
        let identity = |client: &TlsConnector| {
            client.config().client_auth_cert_resolver.resolve(&[], &[SignatureScheme::ED25519]).unwrap()
        };
        let other = identity(&ends(&[2; 32]).unwrap().1);
        for presented in [identity(&client).cert.clone(), other.cert.clone()] {
            let mut impostor = ClientConfig::clone(client.config());
            let forged = Arc::new(CertifiedKey::new(presented, other.key.clone()));
            impostor.client_auth_cert_resolver = Arc::new(AlwaysResolvesClientRawPublicKeys::new(forged));
            assert!(!shake(server.clone(), Arc::new(impostor).into()).await.0);
        }
    }
}
