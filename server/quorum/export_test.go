package quorum

// ProbeRequest is what a coordinator sends to learn a key's newest timestamp.
func ProbeRequest(key string) []byte { return (&request{op: opProbe, keys: []string{key}}).encode() }
