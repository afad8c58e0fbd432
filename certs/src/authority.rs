//! A CA with its key: made, stored, read back, and asked for serving certificates.

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use time::OffsetDateTime;

use crate::certificate::{BACKDATE, ORGANIZATION, after};
use crate::serving::Identity;
use crate::{Certificate, Error};

/// A CA certificate and the key that matches it.
pub(crate) struct Authority {
    pub certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub fn generate(now: Timestamp, lifetime: SignedDuration) -> Result<Self, Error> {
        let name = format!("Lastcall webhook CA {}", now.as_second());
        let mut params = params(&name, Vec::new(), now, after(now, lifetime))?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = new_key()?;
        let signed = params.self_signed(&key).map_err(Error::issue)?;
        Ok(Self {
            certificate: Certificate::from_der(signed.der())
                .ok_or_else(|| Error::issue("the new CA does not parse"))?,
            issuer: Issuer::new(params, key),
        })
    }

    /// `None` unless these are a CA certificate and its own key.
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Option<Self> {
        let certificate = Certificate::bundle(certificate).into_iter().next()?;
        let key = PrivateKeyDer::from_pem_slice(key).ok()?;
        let der = certificate.der.clone().into();
        let issuer = Issuer::from_ca_cert_der(&der, KeyPair::try_from(&key).ok()?).ok()?;
        (certificate.is_ca && Identity::new(vec![der], key).is_ok()).then_some(Self {
            certificate,
            issuer,
        })
    }

    pub fn key_pem(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    /// A serving certificate with a new key. It never outlives this CA.
    pub fn issue(
        &self,
        dns_name: &str,
        now: Timestamp,
        lifetime: SignedDuration,
    ) -> Result<Identity, Error> {
        let not_after = after(now, lifetime).min(self.certificate.not_after);
        let mut params = params("Lastcall webhook", vec![dns_name.into()], now, not_after)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let signed = params.signed_by(&key, &self.issuer).map_err(Error::issue)?;
        Identity::new(vec![signed.into()], key.into()).map_err(Error::issue)
    }
}

/// Not the library's default, P-384, with which each handshake takes several times the CPU.
fn new_key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(Error::issue)
}

fn params(
    common_name: &str,
    dns_names: Vec<String>,
    now: Timestamp,
    not_after: Timestamp,
) -> Result<CertificateParams, Error> {
    let date = |second| OffsetDateTime::from_unix_timestamp(second).map_err(Error::issue);
    let mut params = CertificateParams::new(dns_names).map_err(Error::issue)?;
    params.not_before = date(now.as_second() - BACKDATE.as_secs())?;
    params.not_after = date(not_after.as_second())?;
    params.distinguished_name = DistinguishedName::new();
    let subject = &mut params.distinguished_name;
    subject.push(DnType::OrganizationName, ORGANIZATION);
    subject.push(DnType::CommonName, common_name);
    Ok(params)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::UnixTime;

    use super::*;

    const NAME: &str = "lastcall-webhook.lastcall-system.svc";
    const DAY: SignedDuration = SignedDuration::from_hours(24);
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn verifies(leaf: &Identity, bundle: &[&Authority], name: &str, at: Timestamp) -> bool {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(bundle.iter().map(|ca| ca.certificate.der.clone().into()));
        let at = Duration::from_secs(at.as_second().try_into().unwrap());
        WebPkiServerVerifier::builder_with_provider(roots.into(), crate::serving::provider())
            .build()
            .unwrap()
            .verify_server_cert(
                &leaf.certificate.der.clone().into(),
                &[],
                &name.try_into().unwrap(),
                &[],
                UnixTime::since_unix_epoch(at),
            )
            .is_ok()
    }

    fn stored(ca: &Authority) -> Option<Authority> {
        Authority::from_pem(ca.certificate.pem().as_bytes(), ca.key_pem().as_bytes())
    }

    #[test]
    fn a_stored_ca_issues_leaves_that_only_it_vouches_for() {
        let [ca, other] = [(); 2].map(|()| Authority::generate(NOW, DAY * 3).unwrap());
        let leaf = stored(&ca).unwrap().issue(NAME, NOW, DAY).unwrap();
        assert!(verifies(&leaf, &[&other, &ca], NAME, NOW));
        assert!(!verifies(&leaf, &[&other], NAME, NOW));
        assert!(!verifies(&leaf, &[&ca], "another.svc", NOW));
        assert!(!verifies(&leaf, &[&ca], NAME, NOW + DAY * 2));
    }

    #[test]
    fn new_keys_are_p256_and_a_stored_p384_ca_still_signs() {
        let key_bits = |certificate: &Certificate| {
            let (_, parsed) = x509_parser::parse_x509_certificate(&certificate.der).unwrap();
            parsed.public_key().parsed().unwrap().key_size()
        };
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
        let mut old = params("old", Vec::new(), NOW, NOW + DAY).unwrap();
        old.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let old = old.self_signed(&key).unwrap().pem();
        let old = Authority::from_pem(old.as_bytes(), key.serialize_pem().as_bytes()).unwrap();
        for (ca, bits) in [(old, 384), (Authority::generate(NOW, DAY).unwrap(), 256)] {
            let leaf = ca.issue(NAME, NOW, DAY).unwrap();
            assert_eq!(key_bits(&ca.certificate), bits);
            assert_eq!(key_bits(&leaf.certificate), 256);
            assert!(verifies(&leaf, &[&ca], NAME, NOW));
        }
    }

    #[test]
    fn backdating_serves_a_slow_clock_and_does_not_hasten_renewal() {
        let ca = Authority::generate(NOW, DAY * 3).unwrap();
        let leaf = ca.issue(NAME, NOW, SignedDuration::from_secs(30)).unwrap();
        assert!(verifies(&leaf, &[&ca], NAME, NOW - BACKDATE));
        assert!(!verifies(&leaf, &[&ca], NAME, NOW - BACKDATE * 2));
        assert_eq!(ca.certificate.renewal_due(), NOW + DAY * 2);
        let due = leaf.certificate.renewal_due();
        assert_eq!(due, NOW + SignedDuration::from_secs(20));
    }

    #[test]
    fn a_leaf_never_outlives_its_ca() {
        let ca = Authority::generate(NOW, DAY).unwrap();
        let leaf = ca.issue(NAME, NOW, DAY * 2).unwrap();
        assert_eq!(leaf.certificate.not_after, NOW + DAY);
    }

    #[test]
    fn a_damaged_secret_holds_no_ca() {
        let [ca, other] = [(); 2].map(|()| Authority::generate(NOW, DAY).unwrap());
        let leaf = rcgen::generate_simple_self_signed([NAME.to_owned()]).unwrap();
        for (certificate, key) in [
            (ca.certificate.pem(), other.key_pem()),
            (ca.certificate.pem(), String::new()),
            ("junk".to_owned(), ca.key_pem()),
            (leaf.cert.pem(), leaf.signing_key.serialize_pem()),
        ] {
            assert!(Authority::from_pem(certificate.as_bytes(), key.as_bytes()).is_none());
        }
    }

    #[test]
    fn a_bundle_keeps_its_certificates_and_skips_the_rest() {
        let [a, b] = [(); 2].map(|()| Authority::generate(NOW, DAY).unwrap());
        let text = format!(
            "# comment\n{}{}-----BEGIN CERTIFICATE-----\n!!\n-----END CERTIFICATE-----\n{}",
            a.certificate.pem().replace('\n', "\r\n"),
            a.key_pem(),
            b.certificate.pem(),
        );
        let expected = [a.certificate, b.certificate];
        assert_eq!(Certificate::bundle(text.as_bytes()), expected);
        for junk in [
            &b""[..],
            b"\n",
            b"\xff\xfe\n\xff",
            b"-----BEGIN CERTIFICATE-----\n",
        ] {
            assert_eq!(Certificate::bundle(junk), []);
        }
    }
}
