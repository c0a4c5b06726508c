// The clock and the host's end of the serial line, so that Python runs once for many bytes.
`timescale 1ns / 1ps

module evolith$harness;
  reg clk = 0, rst = 1, rx = 1;
  wire tx;
  always #5 clk = !clk;
  initial #12 rst = 0;

  `NAME #(.CLOCKS_PER_BIT(`CLOCKS_PER_BIT)) device (.clk(clk), .rst(rst), .rx(rx), .tx(tx));

  // Two ring buffers of 256 bytes. Each index is the total byte count modulo 256.
  reg [2047:0] to_device = 0, from_device = 0;
  reg [7:0] queued = 0, sent = 0, received = 0;

  reg [9:0] frame;
  always begin
    wait (sent != queued);
    frame = {1'b1, to_device[8 * sent +: 8], 1'b0};
    sent = sent + 1;
    repeat (10) begin
      rx = frame[0];
      frame = frame >> 1;
      #(`BIT_NS);
    end
  end

  reg [7:0] rx_byte;
  always @(negedge tx) begin
    #(1.5 * `BIT_NS);
    repeat (8) begin
      rx_byte = {tx, rx_byte[7:1]};
      #(`BIT_NS);
    end
    if (tx) begin
      from_device[8 * received +: 8] = rx_byte;
      received = received + 1;
    end
  end
endmodule
