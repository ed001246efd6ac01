package rest

import "testing"

func TestDecodeQuery(t *testing.T) {
	for query, want := range map[string]string{
		`a=1&&b=2;c%3C3=`:                   `a=1;b=2;c<3`,
		`dept=="R&D"&_limit=1`:              `dept=="R&D";_limit=1`,
		`dept==%22R&D%22&x%3e%20%22;;%22`:   `dept=="R&D";x> ";;"`,
		`a=="x"&b=="y"`:                     `a=="x";b=="y"`,
		`a==%22x%5C%22&y%22&b=="\\"&c=="&"`: `a=="x\"&y";b=="\\";c=="&"`,
		`note="open&_limit=1`:               `note="open;_limit=1`,
		`size=5"&other=7"`:                  `size=5";other=7"`,
		`_after=a%3Bb&_limit=1`:             `_after="a;b";_limit=1`,
	} {
		if got, err := decodeQuery(query); err != nil || string(got) != want {
			t.Errorf("%s gave %s, %v; want %s", query, got, err, want)
		}
	}
}
