// A multiplier that checks its own product modulo 3. It has about 6 * WIDTH^2 gates.
module checked_multiplier #(parameter WIDTH = 136) (
    input  [WIDTH-1:0]   a,
    input  [WIDTH-1:0]   b,
    output [2*WIDTH-1:0] product,
    output               alarm
);
    // Since 4 is 1 modulo 3, a number has the residue of the sum of its base-4 digits.
    function [1:0] residue(input [2*WIDTH-1:0] number);
        integer digit;
        reg [2:0] sum;
        begin
            residue = 0;
            for (digit = 0; digit < WIDTH; digit = digit + 1) begin
                sum = residue + number[2*digit +: 2];
                residue = sum[1:0] + sum[2];
            end
            if (residue == 3) residue = 0;
        end
    endfunction

    wire [1:0] of_a = residue(a), of_b = residue(b);
    wire [3:0] predicted = of_a * of_b;

    assign product = a * b;
    assign alarm = residue(product) != residue(predicted);
endmodule
