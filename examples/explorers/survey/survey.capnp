@0xa5f0205d031d320b;

using Go = import "/go.capnp";
$Go.package("survey");
$Go.import("github.com/varve-io/varve/examples/explorers/survey");

struct Observation {
  # What an explorer saw of one square of the image.

  x @0 :UInt16;
  y @1 :UInt16;
  size @2 :UInt16;
  noise @3 :Float32;  # the standard deviation of its sensor, in grey levels
  pixels @4 :Data;    # size * size grey levels, row by row
}

struct Estimate {
  # What the collector makes of all observations. Lists go row by row.

  width @0 :UInt16;
  height @1 :UInt16;
  observations @2 :UInt32;
  mean @3 :List(Float32);
  error @4 :List(Float32);  # the standard error of the mean; infinite if unseen
}
