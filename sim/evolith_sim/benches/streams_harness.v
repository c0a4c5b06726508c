// Generates the clock, so that Python runs only on a stream's handshake.
`timescale 1ns / 1ps

module evolith$harness;
  reg clk = 0, rst = 1;
  always #5 clk = !clk;
  initial #12 rst = 0;

  reg s_axis_tvalid = 0, m_axis_tready = 0;
  reg [1:0] s_axis_tuser = 0;
  reg [`REQUEST_BITS - 1:0] s_axis_tdata = 0;
  wire s_axis_tready, m_axis_tvalid;
  wire [7:0] m_axis_tuser;
  wire [`REPLY_BITS - 1:0] m_axis_tdata;

  `NAME core (
    .clk(clk), .rst(rst),
    .s_axis_tvalid(s_axis_tvalid), .s_axis_tready(s_axis_tready),
    .s_axis_tuser(s_axis_tuser), .s_axis_tdata(s_axis_tdata),
    .m_axis_tvalid(m_axis_tvalid), .m_axis_tready(m_axis_tready),
    .m_axis_tuser(m_axis_tuser), .m_axis_tdata(m_axis_tdata)
  );

  reg finished = 0;
  initial if (`WAVES) begin
    $dumpfile("waves.vcd");
    $dumpvars(0, core);
    @(posedge finished) $dumpflush;
  end
endmodule
