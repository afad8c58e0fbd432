//! Makes the API server refuse requests for a test's pods.

use crate::Lab;

impl Lab {
    /// Refuses each `operation` on a pod of the test's namespace for which the CEL `expression` is
    /// false. The API server takes a moment to notice.
    pub fn add_pod_policy(&self, operation: &str, expression: &str) {
        let name = &self.namespace;
        self.apply(&format!(
            "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {name}}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}
    resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [{operation}], resources: [pods]}}]
  validations: [{{expression: {expression:?}}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {name}}}
spec: {{policyName: {name}, validationActions: [Deny]}}"
        ));
    }

    /// Undoes [`add_pod_policy`](Self::add_pod_policy).
    pub fn remove_pod_policy(&self) {
        let kinds = "validatingadmissionpolicy,validatingadmissionpolicybinding";
        self.kubectl(&["delete", kinds, &self.namespace]);
    }
}
