//! Every field of the API, the policy and the configuration changes behaviour.
