//! The custom resource types. The CRDs in `manifests/` are generated from them.
